// The run-time system of native code: threads, polling and failures. It includes the other files.
//
// A *call* is one entry from Python. A *job* is one kernel over a range of examples; the code
// outside any pfor is a job of one example. A *worker* is one thread's part in a job. It takes the
// examples a *tile* at a time, and keeps its memory and its queues until it has no more tiles. An
// example that has a thread to itself may launch *nested* jobs, which get the threads that are idle.
//
// There is no pool of threads. The calling thread starts each job alone, holding the GIL. Kernels
// count their work and poll after every few tens of microseconds of it; only then is the GIL released
// and a *helper* started, which starts more at its own polls. So small calls pay for no threads, and
// there are none to repair after a fork.

#include "system.h"

// Runs a tile, or for an empty one drains its queues. The word before its code counts its slots.
typedef bool Kernel(Worker *worker, void *context, Tile *tile);

typedef struct Job {
    Call *call;
    Worker *launcher;  // Null for the code outside any pfor.
    Kernel *kernel;
    Kernel *alone;  // Null, or the same for one example at a time.
    void *context;
    int64_t count;              // Of examples.
    int64_t lanes;              // A power of two.
    int64_t few;                // With at most so many examples to a thread, `alone` is faster.
    bool parallel;              // Whether it may have helpers.
    bool masked;                // Whether an example that fails is only skipped.
    bool starts_again;          // With `alone`.
    _Atomic int64_t next;       // The first example that no worker has taken.
    _Atomic int64_t limit;      // Examples from here up are abandoned.
    _Atomic int64_t workers;    // How many are running.
    void *finished;             // A lock that the last helper releases. Null if none started.
    _Atomic int64_t recording;  // A spin lock, for the call's record of the failure.
} Job;

enum {
    FUEL = 131072,         // The work from one poll to the next.
    LARGEST_TILE = 16384,  // In examples.
    SLOW_TILE = 4,         // In polls.
    SCOUTING_AGE = 4096,   // In polls.
    SCOUTING_SHARE = 64,   // Scouts get one poll for this many of their worker's.
    CACHE_LINE = 64,       // In bytes.
    STREAMED = 1 << 25,    // In bytes. Results that take more are written past the cache.
    WAIT = 20000,          // For helpers, in microseconds, before attending to Python again.
};

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

static bool is_nested(Job *job) { return job->launcher && job->launcher->job->launcher; }

// ---- Python ----

static void take_gil(Call *call) {
    if (call->thread_state) PyEval_RestoreThread(call->thread_state);
    call->thread_state = NULL;
}

static void release_gil(Call *call) {
    if (!call->thread_state) call->thread_state = PyEval_SaveThread();
}

// Python has raised, so abandon every example. The exception stays pending until the call returns.
static void interrupt(Job *job) {
    job->call->raised = true;
    job->limit = 0;
    if (is_nested(job)) interrupt(job->launcher->job);
}

// Takes the result of one of the host's methods. Gives whether there is one.
static bool is_answered(Job *job, PyObject *answer) {
    if (!answer) interrupt(job);
    Py_DecRef(answer);
    return answer;
}

static bool send(Job *job, int64_t site, int64_t *words) {
    take_gil(job->call);
    return is_answered(job, PyObject_CallMethod(job->call->program->host, "hear", "LL", site, words));
}

// Hand words to Python, from the calling thread. False if it raised.
bool loopwise_send(Worker *worker, int64_t site, int64_t *words) {
    return send(worker->job, site, words);
}

// A short call needs no settings. So they are asked for at the first poll, or use of BLAS.
static void prepare(Job *job) {
    Call *call = job->call;
    if (call->threads) return;
    call->threads = 1;
    take_gil(call);
    is_answered(job, PyObject_CallMethod(call->program->host, "prepare", "L", call));
    call->spare_threads = call->threads - 1;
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

// ---- Failures ----

// The plain loop raises the error of the lowest example that fails, but examples run in any order.
// So keep a failure only if it is the lowest so far, and abandon the examples above it.
static void record(Job *job, int64_t site, int64_t example, int64_t *words, int64_t count,
                   int64_t spacing) {
    while (atomic_exchange(&job->recording, true)) continue;
    if (example < __c11_atomic_fetch_min(&job->limit, example, __ATOMIC_SEQ_CST)) {
        job->call->failed_site = site;
        for (int64_t k = 0; k < count; k++) job->call->failed_words[k] = words[k * spacing];
    }
    job->recording = false;
}

// Fail in a way that no example is to blame for, and that no mask hides.
static void fail_job(Job *job, int64_t site) {
    if (is_nested(job)) fail_job(job->launcher->job, site);
    record(job, site, -1, NULL, 0, 0);
}

// Cut the tile off at the job's limit, or altogether for a scout whose time is up.
static void lower_ceiling(Worker *worker) {
    worker->tile.ceiling = worker->scout_budget == 0 ? 0 : worker->job->limit;
    worker->tile.end = min(worker->tile.end, worker->tile.ceiling);
}

// `example` has failed at `site`. Its `count` words are `spacing` apart, starting at `words`. No
// mask hides a refusal, since the plain function would not have failed.
void loopwise_fail(Worker *worker, int64_t site, int64_t example, int64_t *words, int64_t count,
                   int64_t spacing, int64_t is_refusal) {
    if (worker->job->masked && !is_refusal) return;
    record(worker->job, site, example, words, count, spacing);
    lower_ceiling(worker);
}

int64_t loopwise_poll(Worker *worker, int64_t site, int64_t running, uint64_t *waiting,
                      int64_t count);

// For a worker that has one example at a time. False if that is abandoned.
static bool may_go_on(Worker *worker, int64_t site) {
    return loopwise_poll(worker, site, worker->tile.next - 1, NULL, 0);
}

#include "memory.c"
#include "routines.c"

// ---- Workers ----

static int64_t slot_count(Job *job) {
    int64_t count;
    __builtin_memcpy(&count, (char *)(job->alone ? job->alone : job->kernel) - sizeof count, sizeof count);
    return count;
}

static Worker fresh_worker(Job *job, bool is_first, Tile tile) {
    int64_t obstacles = job->call->result_bytes > STREAMED ? CACHE_LINE - 1 : -1;
    return (Worker){job, tile, FUEL, is_first, .scout_budget = -1, .obstacles = obstacles};
}

// Null if there is no memory. It is padded, so that no two threads write to one cache line.
static Worker *new_worker(Job *job, bool is_first, int64_t begin, int64_t end) {
    Worker *worker = calloc(1, sizeof(Worker) + slot_count(job) * sizeof(Slot) + 2 * CACHE_LINE);
    if (!worker) return NULL;
    *worker = fresh_worker(job, is_first, (Tile){begin, end});
    return worker;
}

static void free_worker(Worker *worker) {
    for (int64_t k = slot_count(worker->job) - 1; k >= 0; k--) {
        release(worker->slots[k].memory);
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
    if (worker->is_first && job->launcher) job->launcher->fuel -= FUEL - worker->fuel;
    free_worker(worker);
}

// ---- Helpers ----

static void *help(void *worker) {
    Job *job = ((Worker *)worker)->job;
    for (void (**set)(int) = job->call->limit_setters; set && *set; set++) (*set)(1);
    work(worker);
    job->call->spare_threads++;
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
    if (job->call->spare_threads-- <= 0) {
        job->call->spare_threads++;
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
    if (!job->parallel || job->call->spare_threads <= 0) return;
    Job *outer = is_nested(job) ? job->launcher->job : NULL;
    if (outer && outer->parallel && outer->next < outer->count) return;  // Whole examples come first.
    int64_t taken = job->next;
    if (job->count - taken > (taken - 1) / worker->polls) {
        start_helper(job, 0, 0);
    } else if (worker->tile_polls >= SLOW_TILE && tile->next < tile->end) {
        int64_t middle = tile->next + ((tile->end - tile->next) / 2 & -job->lanes);  // In whole gangs.
        if (start_helper(job, middle, tile->end)) tile->end = middle;
    }
}

// What the thread that launched a job owes to Python, or to the example that it is part of.
static void look_outward(Job *job, int64_t site) {
    if (!is_nested(job)) attend(job);
    else if (!may_go_on(job->launcher, site)) job->limit = -1;
}

// Meanwhile its thread is spare.
static void wait_for_helpers(Job *job) {
    if (--job->workers > 0) {
        job->call->spare_threads++;
        do look_outward(job, NO_SITE);
        while (PyThread_acquire_lock_timed(job->finished, WAIT, false) != PY_LOCK_ACQUIRED);
        job->call->spare_threads--;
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
        Worker *scout = new_worker(worker->job, worker->is_first, 0, 0);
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
    Job *job = worker->job;
    Call *call = job->call;
    prepare(job);
    if (job->alone && job->kernel != job->alone && job->count <= job->few * call->threads) {
        job->starts_again = !call->raised;  // This is the job's first poll, so little is lost.
        job->limit = 0;
    }
    worker->polls++;
    worker->tile_polls++;
    worker->age++;
    if (worker->scout_budget < 0 && job->limit > 0) recruit(worker);
    if (worker->scout_budget > 0) worker->scout_budget--;
    if (worker->is_first) look_outward(job, site);
    bool has_doubled = (worker->age & (worker->age - 1)) == 0;
    if (count && worker->age >= SCOUTING_AGE && has_doubled)
        send_scouts(worker, running, waiting, count);
    lower_ceiling(worker);
    if (running < worker->tile.ceiling) return FUEL;

    // The first worker to be interrupted says where it was, for the message of Ctrl-C.
    int64_t none = NO_SITE;
    bool can_say = call->raised && !is_nested(job);
    if (can_say && atomic_compare_exchange_strong(&call->interrupted_site, &none, site))
        call->interrupted_example = running;
    return 0;
}

// ---- Jobs ----

// Most jobs of one example are small, and this saves them much of their time.
static bool run_single(Job *job) {
    atomic_init(&job->next, 1);
    atomic_init(&job->limit, 1);
    Worker worker = fresh_worker(job, true, (Tile){0, 1, 1});
    job->kernel(&worker, job->context, &worker.tile);
    if (job->launcher) job->launcher->fuel -= FUEL - worker.fuel;
    return job->limit < 1;
}

// Gives whether the job was cut short.
static bool run_job(Job *job) {
    if (job->count == 1 && job->lanes == 1 && slot_count(job) == 0) return run_single(job);
    atomic_init(&job->next, 0);
    atomic_init(&job->limit, job->count);
    atomic_init(&job->workers, 1);
    Worker *worker = new_worker(job, true, 0, 0);
    if (worker) work(worker);
    else fail_job(job, OUT_OF_MEMORY);
    wait_for_helpers(job);
    if (!job->starts_again || job->call->raised) return job->limit < job->count;
    job->starts_again = false;
    job->kernel = job->alone;
    job->lanes = 1;
    return run_job(job);
}

// Gives whether it was cut short.
bool loopwise_launch(Worker *worker, Kernel *kernel, Kernel *alone, void *context, int64_t count,
                     int64_t lanes, int64_t few, int64_t parallel, int64_t masked) {
    Call *call = worker->job->call;
    return run_job(&(Job){call, worker, kernel, alone, context, count, lanes, few, parallel, masked});
}

#include "entry.c"
