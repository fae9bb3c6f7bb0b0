// All that the runtime takes from CPython's stable ABI and from the C library. It is declared here
// because a system's own headers would tie the generated IR to that system.

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct PyObject PyObject;

typedef struct {
    void *buf;
    void *other_fields[9];
} Py_buffer;

typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *argument);
    int flags;
    const char *doc;
} PyMethodDef;

enum { METH_O = 0x8, PyBUF_STRIDES = 0x18, PY_LOCK_ACQUIRED = 1, TIME_UTC = 1 };

void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *thread_state);
int PyErr_CheckSignals(void);
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module);
PyObject *PyObject_CallFunction(PyObject *callable, const char *format, ...);
int PyObject_GetBuffer(PyObject *exporter, Py_buffer *view, int flags);
void PyBuffer_Release(Py_buffer *view);
PyObject *PyLong_FromVoidPtr(void *address);
void *PyLong_AsVoidPtr(PyObject *number);
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
void *PyThread_allocate_lock(void);
int PyThread_acquire_lock_timed(void *lock, int64_t microseconds, int interruptible);
void PyThread_release_lock(void *lock);
void PyThread_free_lock(void *lock);

struct timespec {
    int64_t seconds, nanoseconds;
};

void *calloc(size_t count, size_t size);
void *realloc(void *memory, size_t size);
void free(void *memory);
int posix_memalign(void **memory, size_t alignment, size_t size);
int pthread_create(void **thread, void *attributes, void *(*run)(void *), void *argument);
int pthread_detach(void *thread);
int timespec_get(struct timespec *time, int base);

static void *allocate_aligned(size_t alignment, size_t size) {
    void *memory;
    return posix_memalign(&memory, alignment, size) == 0 ? memory : NULL;
}

static bool start_thread(void *(*run)(void *), void *argument) {
    void *thread;
    if (pthread_create(&thread, NULL, run, argument) != 0) return false;
    pthread_detach(thread);
    return true;
}

// The system's clock, which may be set back.
static double seconds_now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return time.seconds + 1e-9 * time.nanoseconds;
}
