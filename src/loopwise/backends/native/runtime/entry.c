// The built-in functions by which Python runs a program, and the arrays that they return.

// ---- NumPy's C interface. The places in its table are fixed for all of NumPy 2. ----

enum { ARRAY_TYPE = 2, NEW_SCALAR = 60, NEW_ZEROS = 183, NEW_EMPTY = 184, SET_ALLOCATOR = 304 };
enum { C_CONTIGUOUS = 0x1, ALIGNED = 0x100 };

typedef PyObject *NewScalar(void *data, PyObject *dtype, PyObject *base);
typedef PyObject *NewArray(int rank, int64_t *shape, PyObject *dtype, int in_columns);
typedef PyObject *SetAllocator(PyObject *capsule);

// What follows the header of an array.
typedef struct {
    char *data;
    int rank;
    int64_t *shape, *strides;
    PyObject *base, *dtype;
    int flags;
} ArrayFields;

static void *numpy(int place) { return ((void **)setting.numpy)[place]; }

static ArrayFields *fields(PyObject *array) {
    return (ArrayFields *)((char *)array + setting.object_bytes);
}

static bool is_plain(PyObject *object, Port *port) {
    PyObject *type = PyObject_Type(object);
    Py_DecRef(type);
    if (type != numpy(ARRAY_TYPE)) return false;
    ArrayFields *array = fields(object);
    bool is_dense = (array->flags & (C_CONTIGUOUS | ALIGNED)) == (C_CONTIGUOUS | ALIGNED);
    return is_dense && array->dtype == port->dtype && array->rank == port->rank;
}

static void *array_malloc(void *context, size_t size) { return obtain(NULL, size, false); }
static void *array_calloc(void *context, size_t n, size_t size) { return obtain(NULL, n * size, true); }
static void *array_realloc(void *context, void *memory, size_t size) { return resize(memory, size); }

// Its owner may have written all of it.
static void array_free(void *context, void *memory, size_t size) {
    if (memory) header(memory)->dirty = header(memory)->size;
    release(memory);
}

// NumPy's `PyDataMem_Handler`. A large result owns its memory as any array does, and frees it here.
static struct {
    char name[127];
    uint8_t version;
    void *context, *malloc, *calloc, *realloc, *free;
} allocator = {"loopwise", 1, NULL, array_malloc, array_calloc, array_realloc, array_free};

static PyObject *allocator_capsule;

// ---- Results ----

// From so many bytes on, a result starts at a cache line, so that JAX can take it without a copy.
enum { ALIGNED_RESULT = 1 << 16 };

static PyObject *new_array(Port *port, int64_t *shape, bool zeros, double size) {
    SetAllocator *set_allocator = numpy(SET_ALLOCATOR);
    PyObject *usual = NULL;
    if (size >= ALIGNED_RESULT && !(usual = set_allocator(allocator_capsule))) return NULL;
    Py_IncRef(port->dtype);
    NewArray *make = numpy(zeros ? NEW_ZEROS : NEW_EMPTY);
    PyObject *array = make(port->rank, shape, port->dtype, false);
    if (usual) Py_DecRef(set_allocator(usual));
    Py_DecRef(usual);
    return array;
}

// The caller's array in place of a new one. Null if it does not fit.
static PyObject *given_array(PyObject *array, Port *port, int64_t *shape, bool zeros, double size) {
    if (!is_plain(array, port)) return NULL;
    for (int64_t k = 0; k < port->rank; k++)
        if (fields(array)->shape[k] != shape[k]) return NULL;
    if (zeros) __builtin_memset(fields(array)->data, 0, size);
    Py_IncRef(array);
    return array;
}

// The memory for a result, from the calling thread. Null if Python raised.
void *loopwise_result(Worker *worker, int64_t position, int64_t *shape, int64_t zeros,
                      int64_t itemsize) {
    Call *call = worker->job->call;
    Port *port = (Port *)call->program->ports + call->program->parameters + position;
    if (port->rank == 0) return call->scalars + 2 * position;
    double size = itemsize;
    for (int64_t k = 0; k < port->rank; k++) size *= shape[k];
    call->result_bytes += size;
    take_gil(call);
    Py_DecRef(call->results[position]);
    PyObject *array = NULL;
    if (call->destinations) array = given_array(call->destinations[position], port, shape, zeros, size);
    if (!array) array = new_array(port, shape, zeros, size);
    call->results[position] = array;
    if (array) return fields(array)->data;
    interrupt(worker->job);
    return NULL;
}

// False if Python raised.
static bool finish(Call *call) {
    Program *program = call->program;
    if (call->threads && !call->raised) {  // A signal may stop the method at its start.
        PyObject *none = PyObject_CallMethod(program->host, "conclude", "L", call);
        call->raised = !none;
        Py_DecRef(none);
    }
    if (call->raised) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyErr_NormalizeException(&type, &value, &traceback);
        Py_DecRef(PyObject_CallMethod(program->host, "conclude", "LO", call, value));
        PyErr_Restore(type, value, traceback);
        return false;
    }
    if (call->failed_site != NO_SITE)  // The method always raises.
        return PyObject_CallMethod(program->host, "fail", "LL", call->failed_site, call->failed_words);
    Port *ports = (Port *)program->ports + program->parameters;
    for (int64_t k = 0; k < program->results; k++) {
        if (ports[k].rank > 0) continue;
        call->results[k] = ((NewScalar *)numpy(NEW_SCALAR))(call->scalars + 2 * k, ports[k].dtype, NULL);
        if (!call->results[k]) return false;
    }
    return true;
}

// It takes over the items, unless it fails.
static PyObject *tuple_of(PyObject **items, int64_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (int64_t k = 0; tuple && k < count; k++) PyTuple_SetItem(tuple, k, items[k]);
    return tuple;
}

// ---- Arguments ----

static int64_t word_for(PyObject *argument, int64_t form) {
    union {
        int64_t word;
        double wide;
        float narrow;
    } as = {0};
    if (form == AS_ARRAY) as.word = (int64_t)fields(argument)->data;
    else if (form == AS_DOUBLE) as.wide = PyFloat_AsDouble(argument);
    else if (form == AS_FLOAT) as.narrow = PyFloat_AsDouble(argument);
    else if (form == AS_INTEGER) as.word = PyLong_AsUnsignedLongLongMask(argument);
    else as.word = PyObject_IsTrue(argument);
    return as.word;
}

static bool holds(Watch *watch) {
    PyObject *value = NULL;
    PyContextVar_Get(watch->variable, NULL, &value);
    Py_DecRef(value);
    return value == watch->value;
}

// ---- Entries ----

enum { WORDS_ON_STACK = 64 };

// The arrays must be aligned, and of the parameters' types. Gives a tuple of the results, but a
// single one as it is if that may be `bare`.
static PyObject *run(Program *program, PyObject *count_threads, PyObject **arguments,
                     PyObject **destinations, bool bare) {
    int64_t count = program->results, size = program->parameters + 3 * count + program->most_words;
    int64_t few[WORDS_ON_STACK], *words = size <= WORDS_ON_STACK ? few : malloc(8 * size);
    if (!words) return PyObject_CallMethod(program->host, "fail", "LL", (int64_t)OUT_OF_MEMORY, words);
    for (int64_t k = 0; k < program->parameters; k++)
        words[k] = word_for(arguments[k], ((Port *)program->ports)[k].form);
    int64_t *scalars = words + program->parameters;
    PyObject **results = (PyObject **)(scalars + 2 * count), *answer = NULL;
    for (int64_t k = 0; k < count; k++) results[k] = NULL;
    if (!PyErr_Occurred()) {
        Call call = {program, results, scalars, count_threads, .allowance = program->allowance,
                     .failed_site = NO_SITE, .failed_words = scalars + 3 * count,
                     .interrupted_site = NO_SITE, .destinations = destinations};
        run_job(&(Job){&call, NULL, program->kernel, NULL, words, .count = 1, .lanes = 1});
        take_gil(&call);
        if (finish(&call)) answer = bare && count == 1 ? results[0] : tuple_of(results, count);
    }
    for (int64_t k = 0; !answer && k < count; k++) Py_DecRef(results[k]);
    if (words != few) free(words);
    return answer;
}

// Takes the address of a program, a function that counts the threads to use, and the arguments.
// A destination for each result may follow.
static PyObject *run_program(PyObject *none, PyObject **given, int64_t count) {
    Program *program = PyLong_AsVoidPtr(given[0]);
    PyObject **arguments = given + 2;
    bool has_destinations = count == 2 + program->parameters + program->results;
    PyObject **destinations = has_destinations ? arguments + program->parameters : NULL;
    return run(program, given[1], arguments, destinations, false);
}

// Takes the address of a shortcut, and the arguments. Gives None unless its watches hold, and each
// array is in row-major order and of just its parameter's type.
static PyObject *run_shortcut(PyObject *none, PyObject **given, int64_t count) {
    Shortcut *shortcut = PyLong_AsVoidPtr(given[0]);
    Port *ports = shortcut->program->ports;
    bool fits = true;
    for (int64_t k = 0; fits && k < shortcut->watch_count; k++) fits = holds(shortcut->watches + k);
    for (int64_t k = 0; fits && k < shortcut->program->parameters; k++)
        fits = ports[k].form != AS_ARRAY || is_plain(given[1 + k], ports + k);
    if (fits) return run(shortcut->program, shortcut->count_threads, given + 1, NULL, true);
    Py_IncRef(none);
    return none;
}

// Gives those two. `library` stays loaded for good, since results and the functions point into it.
PyObject *loopwise_start(Setting *given, PyObject *library, PyObject *none) {
    static PyMethodDef methods[] = {{"run", run_program, METH_FASTCALL},
                                    {"run", run_shortcut, METH_FASTCALL}};
    setting = *given;
    Py_IncRef(library);
    allocator_capsule = PyCapsule_New(&allocator, "mem_handler", NULL);
    PyObject *entries[] = {PyCFunction_NewEx(methods, none, NULL), PyCFunction_NewEx(methods + 1, none, NULL)};
    return allocator_capsule && entries[0] && entries[1] ? tuple_of(entries, 2) : NULL;
}
