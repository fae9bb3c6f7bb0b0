// What the runtime shares with Python and with kernels. Both take it from layout.py, which
// `make runtime` generates from this file.

#include "system.h"

// Sites are the places in compiled code that Python hears from, numbered from 0. These are not.
enum { NO_SITE = -1, PROGRESS = -2, OUT_OF_MEMORY = -3, TAPE_FULL = -4 };

enum { WANTS_NOTHING = 0, WANTS_SIGNALS = 1, WANTS_SIGNALS_AND_PROGRESS = 2 };

// One entry from Python.
typedef struct Call {
    PyObject *host;                    // Called with a site and the address of its words.
    int64_t threads;                   // The most to use.
    void *limit_setters;               // Null, or functions that limit a thread's BLAS, then null.
    int64_t wants;                     // What Python wants done while the call runs,
    double interval;                   // and the seconds from one time to the next.
    _Atomic int64_t allowance;         // How many more bytes tapes and growable buffers may take.
    int64_t failed_site;               // Of the lowest example that failed,
    int64_t *failed_words;             // and the words that it sent.
    _Atomic int64_t interrupted_site;  // A poll that was running when Python raised,
    int64_t interrupted_example;       // and the example that was there.
    _Atomic int64_t raised;            // Whether a Python exception is pending.
    void *thread_state;                // Set while the GIL is released.
    double attended_at;                // When Python last had what it wants.
} Call;

// Consecutive examples, for one run of a kernel.
typedef struct Tile {
    int64_t next;  // The first that has not started.
    int64_t end;
    int64_t ceiling;  // Examples from here up are abandoned, even if they have started.
} Tile;

// A kernel's buffer, tape or queue, which lasts from tile to tile. It starts as zeros.
typedef struct Slot {
    void *memory;
    int64_t capacity;  // In bytes.
    int64_t charged;   // How much of that counts against the allowance.
    int64_t length;    // For the kernel's own use.
} Slot;

// One thread's part in a job.
typedef struct Worker {
    struct Job *job;
    Tile tile;
    int64_t fuel;          // The work left before the next poll, kept here between tiles.
    int64_t is_caller;     // Whether it is on the thread that came from Python.
    int64_t polls;         // In all,
    int64_t tile_polls;    // in this tile,
    int64_t age;           // and since it last started new examples.
    int64_t scout_budget;  // The polls that a scout has left. Negative for any other worker.
    Slot slots[];
} Worker;
