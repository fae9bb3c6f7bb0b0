// What the runtime shares with Python and with kernels. Both take it from layout.py, which
// `make runtime` generates from this file.

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct PyObject PyObject;

// Sites are the places in compiled code that Python hears from, numbered from 0. These are not.
enum { NO_SITE = -1, PROGRESS = -2, OUT_OF_MEMORY = -3, TAPE_FULL = -4 };

enum { WANTS_NOTHING = 0, WANTS_SIGNALS = 1, WANTS_SIGNALS_AND_PROGRESS = 2 };

// How an argument becomes a word.
enum { AS_ARRAY = 0, AS_DOUBLE = 1, AS_FLOAT = 2, AS_INTEGER = 3, AS_BOOL = 4 };

// Functions that differ from system to system. Those that this one lacks are null.
typedef struct System {
    int (*timespec_get)(void *time, int base);
    int (*madvise)(void *memory, size_t size, int advice);
    int (*pthread_attr_init)(void *attributes);
    int (*pthread_attr_setstacksize)(void *attributes, size_t size);
    int (*pthread_attr_destroy)(void *attributes);
    int (*pthread_create)(void **thread, void *attributes, void *run, void *argument);
    int (*pthread_detach)(void *thread);
    void *(*CreateThread)(void *rights, size_t stack, void *run, void *argument, int flags, int *id);
    int (*CloseHandle)(void *thread);
} System;

// What the runtime needs of NumPy and of this machine. Python fills in the one instance.
typedef struct Setting {
    void *numpy;           // The table of its C interface.
    int64_t object_bytes;  // Of the header that every Python object starts with.
    int64_t most_kept;     // In bytes, of the large blocks that are kept for reuse.
    System system;
} Setting;

// A parameter or a result.
typedef struct Port {
    PyObject *dtype;
    int64_t rank;
    int64_t form;
} Port;

// A compiled function.
typedef struct Program {
    void *kernel;
    PyObject *host;  // Has the methods that the runtime calls.
    void *ports;     // Those of the parameters, and then those of the results.
    int64_t parameters;
    int64_t results;
    int64_t most_words;  // That a failure sends.
    int64_t allowance;   // How many bytes tapes and growable buffers may take in one call.
} Program;

// A context variable, and the value that it must have.
typedef struct Watch {
    PyObject *variable;
    PyObject *value;
} Watch;

// A program, for calls like one that it has served.
typedef struct Shortcut {
    struct Program *program;
    PyObject *count_threads;
    struct Watch *watches;
    int64_t watch_count;
} Shortcut;

// One entry from Python.
typedef struct Call {
    struct Program *program;
    PyObject **results;                // Each is null until it is made.
    int64_t *scalars;                  // Two words for each result, used if it is not an array.
    PyObject *count_threads;           // For the host, which sets these four if they are needed:
    int64_t threads;                   // The most to use.
    void *limit_setters;               // Null, or functions that limit a thread's BLAS, then null.
    int64_t wants;                     // What Python wants done while the call runs,
    double interval;                   // and the seconds from one time to the next.
    _Atomic int64_t spare_threads;     // How many more helpers may start.
    _Atomic int64_t allowance;         // What is left of the program's.
    double result_bytes;               // Of the arrays made so far.
    int64_t failed_site;               // Of the lowest example that failed,
    int64_t *failed_words;             // and the words that it sent.
    _Atomic int64_t interrupted_site;  // A poll that was running when Python raised,
    int64_t interrupted_example;       // and the example that was there.
    _Atomic int64_t raised;            // Whether a Python exception is pending.
    void *thread_state;                // Set while the GIL is released.
    double attended_at;                // When Python last had what it wants.
    PyObject **destinations;           // Null, or for each result an array to build it in.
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
    int64_t is_first;      // Whether it is on the thread that launched the job.
    int64_t polls;         // In all,
    int64_t tile_polls;    // in this tile,
    int64_t age;           // and since it last started new examples.
    int64_t scout_budget;  // The polls that a scout has left. Negative for any other worker.
    int64_t obstacles;     // The bits of an address that keep a store from going past the cache.
    Slot slots[];
} Worker;
