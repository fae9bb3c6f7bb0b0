// The run-time system of native code: threads, polling, failures, memory and calls of BLAS.
//
// A *call* is one entry from Python. A *job* is one kernel over a range of examples; the code
// outside any pfor is a job of one example. A *worker* is one thread's part in a job. It takes the
// examples a *tile* at a time, and keeps its memory and its queues until it has no more tiles.
//
// There is no pool. The calling thread starts each job alone, holding the GIL. Kernels count their
// work and poll after every few tens of microseconds of it; only then is the GIL released and a
// *helper* started, which starts more at its own polls. So small calls pay for no threads, and
// nothing outlives a call: there is no state to protect from other callers or repair after a fork.

#include "layout.h"

// Runs a tile, or for an empty one drains its queues. The word before its code counts its slots.
typedef bool Kernel(Worker *worker, void *context, Tile *tile);

typedef struct Job {
    Call *call;
    Kernel *kernel;
    void *context;
    int64_t count;                  // Of examples.
    int64_t lanes;                  // A power of two.
    bool masked;                    // Whether an example that fails is only skipped.
    _Atomic int64_t next;           // The first example that no worker has taken.
    _Atomic int64_t limit;          // Examples from here up are abandoned.
    _Atomic int64_t spare_threads;  // How many more helpers may start.
    _Atomic int64_t workers;        // How many are running.
    void *finished;                 // A lock that the last helper releases. Null if none started.
    _Atomic int64_t recording;      // A spin lock, for the call's record of the failure.
} Job;

enum {
    FUEL = 131072,         // The work from one poll to the next.
    LARGEST_TILE = 16384,  // In examples.
    SLOW_TILE = 4,         // In polls.
    SCOUTING_AGE = 4096,   // In polls.
    SCOUTING_SHARE = 64,   // Scouts get one poll for this many of their worker's.
    SMALLEST_TAPE = 4096,  // In bytes, and a multiple of the size of any vector.
    FIRST_ITEMS = 16,      // Of a growable buffer.
    CACHE_LINE = 64,       // In bytes.
    WAIT = 20000,          // For helpers, in microseconds, before attending to Python again.
};

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

// ---- Python ----

static void take_gil(Call *call) {
    if (call->thread_state) PyEval_RestoreThread(call->thread_state);
    call->thread_state = NULL;
}

static void release_gil(Call *call) {
    if (!call->thread_state) call->thread_state = PyEval_SaveThread();
}

// Python has raised, so abandon every example. ctypes finds the exception when the call returns.
static void interrupt(Job *job) {
    job->call->raised = true;
    job->limit = 0;
}

static void *send(Job *job, int64_t site, int64_t *words) {
    take_gil(job->call);
    PyObject *number = PyObject_CallFunction(job->call->host, "LL", site, words);
    if (!number) {
        interrupt(job);
        return NULL;
    }
    void *answer = PyLong_AsVoidPtr(number);
    Py_DecRef(number);
    return answer;
}

// Hand words to Python, from the calling thread. Gives its answer, or null if it raised.
void *loopwise_send(Worker *worker, int64_t site, int64_t *words) {
    return send(worker->job, site, words);
}

// Python must stay responsive during a long call. So the calling thread gives up the GIL, and takes
// it back at intervals to run signal handlers and to report progress.
static void attend(Job *job) {
    Call *call = job->call;
    double now = seconds_now();
    bool due = now > call->attended_at + call->interval || now < call->attended_at;
    if (due && call->wants != WANTS_NOTHING && !call->raised) {
        call->attended_at = now;
        take_gil(call);
        if (PyErr_CheckSignals() != 0) interrupt(job);
        else if (call->wants == WANTS_SIGNALS_AND_PROGRESS)
            send(job, PROGRESS, (int64_t[]){min(job->next, job->count), job->count});
    }
    release_gil(call);
}

static PyObject *address_of(PyObject *self, PyObject *array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) != 0) return NULL;
    void *data = view.buf;
    PyBuffer_Release(&view);
    return PyLong_FromVoidPtr(data);
}

// Each call needs the addresses of its arrays, and NumPy's `ctypes.data` takes a microsecond. This
// gives a built-in function for the same, and keeps `library` loaded for good: the garbage collector
// would otherwise unload it, and then read `method` to free the function.
PyObject *loopwise_address_function(PyObject *library) {
    static PyMethodDef method = {"address_of", address_of, METH_O, NULL};
    Py_IncRef(library);
    return PyCFunction_NewEx(&method, NULL, NULL);
}

// ---- Failures ----

// The plain loop raises the error of the lowest example that fails, but examples run in any order.
// So keep a failure only if it is the lowest so far, and abandon the examples above it.
static void record(Job *job, int64_t site, int64_t example, int64_t *words, int64_t count) {
    while (atomic_exchange(&job->recording, true)) continue;
    if (example < __c11_atomic_fetch_min(&job->limit, example, __ATOMIC_SEQ_CST)) {
        job->call->failed_site = site;
        for (int64_t k = 0; k < count; k++) job->call->failed_words[k] = words[k * job->lanes];
    }
    job->recording = false;
}

// Fail in a way that no example is to blame for, and that no mask hides.
static void fail_job(Job *job, int64_t site) { record(job, site, -1, NULL, 0); }

// Cut the tile off at the job's limit, or altogether for a scout whose time is up.
static void lower_ceiling(Worker *worker) {
    worker->tile.ceiling = worker->scout_budget == 0 ? 0 : worker->job->limit;
    worker->tile.end = min(worker->tile.end, worker->tile.ceiling);
}

// `example` has failed at `site`. Its `count` words are one to a vector, starting at `words`. No
// mask hides a refusal, since the plain function would not have failed.
void loopwise_fail(Worker *worker, int64_t site, int64_t example, int64_t *words, int64_t count,
                   int64_t is_refusal) {
    if (worker->job->masked && !is_refusal) return;
    record(worker->job, site, example, words, count);
    lower_ceiling(worker);
}

// ---- Memory ----

// Make room for `count` items of `each` bytes. The contents last only if there was room already.
// Null if the job has failed for want of memory.
void *loopwise_reserve(Worker *worker, Slot *slot, int64_t count, int64_t each) {
    int64_t needed;
    bool overflows = __builtin_mul_overflow(max(count, 1), each, &needed);
    if (!overflows && needed <= slot->capacity) return slot->memory;
    free(slot->memory);
    slot->memory = overflows ? NULL : allocate_aligned(CACHE_LINE, needed);
    slot->capacity = slot->memory ? needed : 0;
    if (!slot->memory) fail_job(worker->job, OUT_OF_MEMORY);
    return slot->memory;
}

// Make room for more items than there is now, keeping the contents. The room at least doubles, and
// counts against the allowance. False if the job has failed for want of memory.
bool loopwise_extend(Worker *worker, Slot *slot, int64_t count, int64_t each) {
    _Atomic int64_t *allowance = &worker->job->call->allowance;
    int64_t size;
    void *memory = NULL;
    if (!__builtin_mul_overflow(count, each, &size) && size <= *allowance) {
        size = max(size, max(2 * slot->capacity, FIRST_ITEMS * each));
        slot->charged += size;
        if (atomic_fetch_sub(allowance, size) >= size) memory = allocate_aligned(CACHE_LINE, size);
    }
    if (!memory) {
        fail_job(worker->job, OUT_OF_MEMORY);
        return false;
    }
    __builtin_memcpy(memory, slot->memory, slot->capacity);
    free(slot->memory);
    *allowance += slot->capacity;
    slot->charged -= slot->capacity;
    slot->memory = memory;
    slot->capacity = size;
    return true;
}

// Double a full tape, keeping its contents. False if the job has failed for want of memory.
bool loopwise_grow(Worker *worker, Slot *slot) {
    int64_t more = max(slot->capacity, SMALLEST_TAPE);
    slot->charged += more;
    bool allowed = atomic_fetch_sub(&worker->job->call->allowance, more) >= more;
    void *memory = allowed ? realloc(slot->memory, slot->capacity + more) : NULL;
    if (!memory) {
        fail_job(worker->job, TAPE_FULL);
        return false;
    }
    slot->memory = memory;
    slot->capacity += more;
    return true;
}

// ---- The loops of ufuncs ----

// The start of NumPy's `ufunc_call_info`.
typedef struct {
    int (*run)(void *context, char **arrays, int64_t *length, int64_t *strides, void *data);
    void *context, *data;
} UfuncLoop;

// Runs the loop on each stretch of consecutive lanes in `active`.
void loopwise_ufunc(UfuncLoop *loop, int64_t count, char **arrays, int64_t *strides,
                    uint64_t active) {
    char *starts[16];  // No special function has half as many arguments.
    while (active) {
        uint64_t later = active & (active + (active & -active));
        int64_t first = __builtin_ctzll(active), length = __builtin_popcountll(active ^ later);
        for (int64_t k = 0; k < count; k++) starts[k] = arrays[k] + first * strides[k];
        loop->run(loop->context, starts, &length, strides, loop->data);
        active = later;
    }
}

// Runs the loop of a generalized ufunc once for each lane in `active`. A lane has `count` words: the
// addresses of `arrays` arrays, then `lengths` lengths, then the strides.
void loopwise_routine(UfuncLoop *loop, int64_t *words, int64_t arrays, int64_t lengths,
                      int64_t count, int64_t lanes, uint64_t active) {
    int64_t own[32];  // A singular value decomposition has 19.
    for (; active; active &= active - 1) {
        for (int64_t k = 0; k < count; k++) own[k] = words[k * lanes + __builtin_ctzll(active)];
        loop->run(loop->context, (char **)own, own + arrays, own + arrays + lengths, loop->data);
    }
}

static void copy_strided(char *to, int64_t to_stride, char *from, int64_t from_stride,
                         int64_t length, int64_t size) {
    if (to_stride == size && from_stride == size) {
        __builtin_memcpy(to, from, length * size);
    } else if (size == 8) {
        for (; length--; to += to_stride, from += from_stride) __builtin_memcpy(to, from, 8);
    } else {
        for (; length--; to += to_stride, from += from_stride) __builtin_memcpy(to, from, size);
    }
}

// NumPy's sort as such a loop, on an input, an output and room for a contiguous row.
int loopwise_sort(int (*sort)(void *row, int64_t length, void *array), char **arrays,
                  int64_t *lengths, int64_t *strides, int64_t size) {
    int64_t length = lengths[1], from = strides[3], to = strides[4];
    char *row = to == size ? arrays[1] : arrays[2];
    copy_strided(row, size, arrays[0], from, length, size);
    if (length > 1) sort(row, length, 0);
    if (row != arrays[1]) copy_strided(arrays[1], to, row, size, length, size);
    return 0;
}

// ---- Matrix products ----

// BLAS takes everything by reference. Its integers have 32 or 64 bits, according to how SciPy was
// built. On a little-endian processor, a small 64-bit integer reads the same either way.
typedef void Gemm(char *flip_a, char *flip_b, int64_t *m, int64_t *n, int64_t *k, void *alpha,
                  void *a, int64_t *lda, void *b, int64_t *ldb, void *beta, void *c, int64_t *ldc);

// `c = a @ b` as BLAS has it, in pieces whose lengths and strides are at most `most`. Along an axis
// whose stride is larger, a piece has length one, so that the stride is not used.
void loopwise_gemm(Gemm *gemm, int64_t size, int64_t most, int64_t flip_a, int64_t flip_b,
                   int64_t m, int64_t n, int64_t k, char *a, int64_t lda, char *b, int64_t ldb,
                   char *c, int64_t ldc) {
    int64_t a_m = flip_a ? lda : 1, a_k = flip_a ? 1 : lda;
    int64_t b_k = flip_b ? ldb : 1, b_n = flip_b ? 1 : ldb;
    int64_t by_m = a_m > most ? 1 : most, by_n = max(b_n, ldc) > most ? 1 : most;
    int64_t by_k = max(a_k, b_k) > most ? 1 : most;
    int64_t spacings[] = {min(lda, most), min(ldb, most), min(ldc, most)};
    double zero = 0;
    void *one = size == sizeof(float) ? (void *)&(float){1} : &(double){1};
    for (int64_t j = 0; j < n; j += by_n)
        for (int64_t i = 0; i < m; i += by_m)
            for (int64_t p = 0; p < max(k, 1); p += by_k) {
                int64_t piece[] = {min(m - i, by_m), min(n - j, by_n), min(k - p, by_k)};
                gemm(&(char){flip_a ? 'T' : 'N'}, &(char){flip_b ? 'T' : 'N'}, piece, piece + 1,
                     piece + 2, one, a + (i * a_m + p * a_k) * size, spacings,
                     b + (p * b_k + j * b_n) * size, spacings + 1, p ? one : &zero,
                     c + (i + j * ldc) * size, spacings + 2);
            }
}

// ---- Workers ----

static int64_t slot_count(Job *job) {
    int64_t count;
    __builtin_memcpy(&count, (char *)job->kernel - sizeof count, sizeof count);
    return count;
}

// Null if there is no memory. It is padded, so that no two threads write to one cache line.
static Worker *new_worker(Job *job, bool is_caller, int64_t begin, int64_t end) {
    Worker *worker = calloc(1, sizeof(Worker) + slot_count(job) * sizeof(Slot) + 2 * CACHE_LINE);
    if (!worker) return NULL;
    *worker = (Worker){job, {begin, end}, .fuel = FUEL, .is_caller = is_caller, .scout_budget = -1};
    return worker;
}

static void free_worker(Worker *worker) {
    for (int64_t k = slot_count(worker->job) - 1; k >= 0; k--) {
        free(worker->slots[k].memory);
        worker->job->call->allowance += worker->slots[k].charged;
    }
    free(worker);
}

static void run_tile(Worker *worker, int64_t begin, int64_t end) {
    worker->tile = (Tile){.next = begin, .end = end};
    worker->tile_polls = 0;
    lower_ceiling(worker);
    worker->job->kernel(worker, worker->job->context, &worker->tile);
}

static void drain_queues(Worker *worker) { run_tile(worker, 0, 0); }

// Run the worker's own tile, and then the job's until none is left. Tiles should take about equally
// long whatever an example costs, so their size doubles after one without a poll, and else halves.
static void work(Worker *worker) {
    Job *job = worker->job;
    if (worker->tile.next < worker->tile.end) run_tile(worker, worker->tile.next, worker->tile.end);
    for (int64_t size = job->lanes;;) {
        int64_t begin = atomic_fetch_add(&job->next, size);
        if (begin >= job->limit) break;
        run_tile(worker, begin, begin + size);
        size = worker->tile_polls == 0 ? min(2 * size, LARGEST_TILE) : max(size / 2, job->lanes);
    }
    drain_queues(worker);
    free_worker(worker);
    job->spare_threads++;
}

// ---- Helpers ----

static void *help(void *worker) {
    Job *job = ((Worker *)worker)->job;
    for (void (**set)(int) = job->call->limit_setters; set && *set; set++) (*set)(1);
    work(worker);
    if (--job->workers == 0) PyThread_release_lock(job->finished);
    return NULL;
}

// Only the first helper finds no lock, and the calling thread is alone when it starts that one.
static bool has_lock(Job *job) {
    if (!job->finished && (job->finished = PyThread_allocate_lock()))
        PyThread_acquire_lock_timed(job->finished, 0, false);
    return job->finished;
}

// A helper that cannot start still uses up a spare thread, so that a system without memory or
// threads to give is not asked at every poll.
static bool start_helper(Job *job, int64_t begin, int64_t end) {
    if (job->spare_threads-- <= 0) {
        job->spare_threads++;
        return false;
    }
    Worker *helper = has_lock(job) ? new_worker(job, false, begin, end) : NULL;
    if (!helper) return false;
    job->workers++;
    if (start_thread(help, helper)) return true;
    job->workers--;
    free_worker(helper);
    return false;
}

// Start one more helper if at least a poll's worth of examples is still to be taken. If only this
// worker has work left, because its tile has turned out slow, give the helper half of that.
static void recruit(Worker *worker) {
    Job *job = worker->job;
    Tile *tile = &worker->tile;
    if (job->spare_threads <= 0) return;
    int64_t taken = job->next;
    if (job->count - taken > (taken - 1) / worker->polls) {
        start_helper(job, 0, 0);
    } else if (worker->tile_polls >= SLOW_TILE && tile->next < tile->end) {
        int64_t middle = (tile->next + tile->end) / 2 & -job->lanes;  // In whole gangs.
        if (start_helper(job, middle, tile->end)) tile->end = middle;
    }
}

static void wait_for_helpers(Job *job) {
    bool finished = --job->workers == 0;
    while (!finished) {
        attend(job);
        finished = PyThread_acquire_lock_timed(job->finished, WAIT, false) == PY_LOCK_ACQUIRED;
    }
    if (job->finished) {
        PyThread_release_lock(job->finished);
        PyThread_free_lock(job->finished);
    }
}

// ---- Polling ----

// An example that never ends holds up the others in its gang and in its worker's queues. If a lower
// one of those would go on to fail, the plain loop would have raised without starting the endless
// one, and so must we. So a worker that seems stuck sends *scouts*: workers that each run one lower
// example again, alone and for a limited number of polls, and whose failures count as usual.
//
// The worker may just be slow, so this must cost little. Scouts go out only when its age has
// doubled, and share a budget that is a small part of that age. Each may spend an equal share, or a
// quarter of what the earlier ones left if that is more.
static void send_scouts(Worker *worker, int64_t running, uint64_t *waiting, int64_t count) {
    int64_t unspent = worker->age / SCOUTING_SHARE, equal_share = unspent / count;
    for (int64_t k = 0; k < count; k++) {
        if (waiting[k] >= (uint64_t)running) continue;
        Worker *scout = new_worker(worker->job, worker->is_caller, 0, 0);
        if (!scout) return;  // The next round may find memory.
        int64_t budget = scout->scout_budget = max(equal_share, unspent / 4) + 1;
        run_tile(scout, waiting[k], waiting[k] + 1);
        drain_queues(scout);
        unspent = max(unspent - (budget - scout->scout_budget), 0);
        free_worker(scout);
    }
}

// `running` is the lowest example in the active lanes. All that they may be holding up are among
// the `count` words at `waiting`. Gives new fuel, or 0 if the active lanes are abandoned.
int64_t loopwise_poll(Worker *worker, int64_t site, int64_t running, uint64_t *waiting,
                      int64_t count) {
    worker->polls++;
    worker->tile_polls++;
    worker->age++;
    if (worker->scout_budget < 0) recruit(worker);
    if (worker->scout_budget > 0) worker->scout_budget--;
    if (worker->is_caller) attend(worker->job);
    bool has_doubled = (worker->age & (worker->age - 1)) == 0;
    if (worker->age >= SCOUTING_AGE && has_doubled) send_scouts(worker, running, waiting, count);
    lower_ceiling(worker);
    if (running < worker->tile.ceiling) return FUEL;

    // The first worker to be interrupted says where it was, for the message of Ctrl-C.
    Call *call = worker->job->call;
    int64_t none = NO_SITE;
    if (call->raised && atomic_compare_exchange_strong(&call->interrupted_site, &none, site))
        call->interrupted_example = running;
    return 0;
}

// ---- Jobs ----

// Gives whether the job was cut short.
static bool run_job(Call *call, Kernel *kernel, void *context, int64_t count, int64_t lanes,
                    int64_t threads, bool masked) {
    Job job = {call, kernel, context, count, lanes, masked,
               .limit = count, .spare_threads = threads - 1, .workers = 1};
    Worker *worker = new_worker(&job, true, 0, 0);
    if (worker) work(worker);
    else fail_job(&job, OUT_OF_MEMORY);
    wait_for_helpers(&job);
    return job.limit < count;
}

// Run a pfor. Gives whether it was cut short.
bool loopwise_launch(Worker *worker, Kernel *kernel, void *context, int64_t count, int64_t lanes,
                     bool parallel, bool masked) {
    Call *call = worker->job->call;
    return run_job(call, kernel, context, count, lanes, parallel ? call->threads : 1, masked);
}

void loopwise_enter(Call *call, Kernel *kernel, void *context) {
    run_job(call, kernel, context, 1, 1, 1, false);
    take_gil(call);
}
