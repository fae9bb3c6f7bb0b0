// All that the runtime takes from CPython and from the system. It is declared here
// because a system's own headers would tie the generated IR to that system. What only some systems
// have is called through `setting.system`.

#include "layout.h"

typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject **arguments, int64_t count);
    int flags;
    const char *doc;
} PyMethodDef;

enum { METH_FASTCALL = 0x80, PY_LOCK_ACQUIRED = 1 };
enum { TIME_UTC = 1, MADV_HUGEPAGE = 14, ONLY_RESERVE_STACK = 0x10000 };

void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *thread_state);
int PyErr_CheckSignals(void);
PyObject *PyErr_Occurred(void);
void PyErr_Fetch(PyObject **type, PyObject **value, PyObject **traceback);
void PyErr_NormalizeException(PyObject **type, PyObject **value, PyObject **traceback);
void PyErr_Restore(PyObject *type, PyObject *value, PyObject *traceback);
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module);
PyObject *PyCapsule_New(void *pointer, const char *name, void *destructor);
PyObject *PyObject_CallMethod(PyObject *object, const char *name, const char *format, ...);
PyObject *PyObject_Type(PyObject *object);
int PyObject_IsTrue(PyObject *object);
double PyFloat_AsDouble(PyObject *number);
uint64_t PyLong_AsUnsignedLongLongMask(PyObject *number);
void *PyLong_AsVoidPtr(PyObject *number);
PyObject *PyTuple_New(int64_t length);
int PyTuple_SetItem(PyObject *tuple, int64_t position, PyObject *item);
int PyContextVar_Get(PyObject *variable, PyObject *otherwise, PyObject **value);
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
void *PyThread_allocate_lock(void);
int PyThread_acquire_lock_timed(void *lock, int64_t microseconds, int interruptible);
void PyThread_release_lock(void *lock);
void PyThread_free_lock(void *lock);

void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void *realloc(void *memory, size_t size);
void free(void *memory);

static Setting setting;

// One fault for each 2 MB, where the system can. It is only a hint.
static void prefer_huge_pages(char *memory, int64_t size) {
    int64_t before_page = -(uintptr_t)memory & 4095;
    if (setting.system.madvise)
        setting.system.madvise(memory + before_page, size - before_page, MADV_HUGEPAGE);
}

// In bytes. Left to itself, macOS gives a thread 512 KB and musl 128 KB, which a kernel can outgrow.
enum { THREAD_STACK = 8 << 20 };

// Nothing joins the thread.
static bool start_thread(void *(*run)(void *), void *argument) {
    System *system = &setting.system;
    void *thread;
    if (system->CreateThread) {
        thread = system->CreateThread(NULL, THREAD_STACK, run, argument, ONLY_RESERVE_STACK, NULL);
        if (thread) system->CloseHandle(thread);
        return thread;
    }
    int64_t attributes[16];  // No `pthread_attr_t` has more than half as many words.
    if (system->pthread_attr_init(attributes) != 0) return false;
    system->pthread_attr_setstacksize(attributes, THREAD_STACK);
    bool has_started = system->pthread_create(&thread, attributes, run, argument) == 0;
    system->pthread_attr_destroy(attributes);
    if (has_started) system->pthread_detach(thread);
    return has_started;
}

// The system's clock, which may be set back.
static double seconds_now(void) {
    struct {
        int64_t seconds;
        int32_t nanoseconds, rest;  // A `long`, which on Windows has only the first half.
    } time;
    setting.system.timespec_get(&time, TIME_UTC);
    return time.seconds + 1e-9 * time.nanoseconds;
}
