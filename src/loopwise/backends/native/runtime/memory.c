// Memory for kernels and for large results.
//
// The system clears each fresh page when it is first touched, which takes longer than most of what
// is then done with it. So a few large blocks are kept when they are released, for the next call.
// They are in cells that are only ever exchanged whole, so no lock is needed, even across a fork.

// It stands just before the memory, which is aligned to a cache line.
typedef struct {
    void *start;    // Of the allocation.
    int64_t size;   // In bytes.
    int64_t dirty;  // Past so many, all are zero. Kernels set this, as the word before the memory.
} Header;

enum {
    SMALLEST_TAPE = 4096,   // In bytes.
    FIRST_ITEMS = 16,       // Of a growable buffer.
    LARGE_BLOCK = 1 << 17,  // In bytes. Smaller ones are left to the C library.
    PAGED_BLOCK = 1 << 22,  // From this size, huge pages are asked for.
    HUGE_BLOCK = 1 << 25,   // Clearing more than this is left to the system, page by page.
    KEPT_BLOCKS = 32,
    OVERHEAD = sizeof(Header) + CACHE_LINE,
};

static _Atomic(char *) kept[KEPT_BLOCKS];
static _Atomic int64_t kept_bytes;

static Header *header(void *memory) { return (Header *)memory - 1; }

static char *take_kept(int cell) {
    char *memory = kept[cell] ? atomic_exchange(&kept[cell], NULL) : NULL;
    if (memory) kept_bytes -= header(memory)->size;
    return memory;
}

static void release(void *memory) {
    if (!memory) return;
    int64_t size = header(memory)->size;
    if (size >= LARGE_BLOCK && (uintptr_t)memory % CACHE_LINE == 0) {
        bool has_room = atomic_fetch_add(&kept_bytes, size) + size <= setting.most_kept;
        for (int cell = 0; has_room && cell < KEPT_BLOCKS; cell++)
            if (atomic_compare_exchange_strong(&kept[cell], &(char *){NULL}, memory)) return;
        kept_bytes -= size;
    }
    free(header(memory)->start);
}

// A kept block with between `least` and `most` bytes, or null.
static char *reuse(int64_t least, int64_t most) {
    for (int cell = 0; least >= LARGE_BLOCK && cell < KEPT_BLOCKS; cell++) {
        char *memory = take_kept(cell);
        if (memory && least <= header(memory)->size && header(memory)->size <= most) return memory;
        release(memory);
    }
    return NULL;
}

// As much as it takes is first given back, so that keeping blocks does not raise the peak.
static char *fresh(int64_t size, bool zeros) {
    if (size > INT64_MAX / 2) return NULL;
    for (int64_t cell = 0, owed = size; size >= LARGE_BLOCK && owed > 0 && cell < KEPT_BLOCKS; cell++) {
        char *old = take_kept(cell);
        if (!old) continue;
        owed -= header(old)->size;
        free(header(old)->start);
    }
    char *start = zeros ? calloc(1, size + OVERHEAD) : malloc(size + OVERHEAD);
    if (!start) return NULL;
    char *memory = start + OVERHEAD - (uintptr_t)(start + OVERHEAD) % CACHE_LINE;
    *header(memory) = (Header){start, size, zeros ? 0 : size};
    if (size >= PAGED_BLOCK) prefer_huge_pages(memory, size);
    return memory;
}

// At least `size` bytes, in place of `memory`, which may be null. Null if there are none to be had.
static char *obtain(char *memory, int64_t size, bool zeros) {
    if (!memory || header(memory)->size < size) {
        release(memory);
        memory = reuse(size, size + size / 4);
    }
    if (memory && zeros && header(memory)->dirty > HUGE_BLOCK) {
        free(header(memory)->start);
        memory = NULL;
    }
    if (!memory && !(memory = fresh(size, zeros))) return NULL;
    Header *head = header(memory);
    if (zeros) __builtin_memset(memory, 0, head->dirty);
    head->dirty = zeros ? size : max(head->dirty, size);
    return memory;
}

// With the same contents, but perhaps less well aligned. Null if there is no memory.
static char *resize(char *memory, int64_t size) {
    int64_t offset = memory - (char *)header(memory)->start;
    char *start = size > INT64_MAX / 2 ? NULL : realloc(header(memory)->start, size + OVERHEAD);
    if (!start) return NULL;
    *header(start + offset) = (Header){start, size, size};
    return start + offset;
}

// ---- For kernels. Each gives null or false if the job has failed for want of memory. ----

// Room for `count` items of `each` bytes. Unless they are to be `zeros`, the contents last if there
// was room already.
void *loopwise_reserve(Worker *worker, Slot *slot, int64_t count, int64_t each, int64_t zeros) {
    int64_t needed;
    if (__builtin_mul_overflow(max(count, 1), each, &needed)) needed = INT64_MAX / 4 * 3;
    if (zeros) worker->fuel -= (slot->memory ? header(slot->memory)->dirty : needed) / 16;
    slot->memory = obtain(slot->memory, needed, zeros);
    if (!slot->memory) fail_job(worker->job, OUT_OF_MEMORY);
    return slot->memory;
}

// Counts more bytes against the allowance, and gives whether it has them.
static bool charge(Worker *worker, Slot *slot, int64_t size) {
    slot->charged += size;
    return atomic_fetch_sub(&worker->job->call->allowance, size) >= size;
}

// Moves a slot's contents to a block that has `size` bytes.
static void move(Slot *slot, char *memory, int64_t size) {
    __builtin_memcpy(memory, slot->memory, slot->capacity);
    header(memory)->dirty = header(memory)->size;
    release(slot->memory);
    slot->memory = memory;
    slot->capacity = size;
}

// Room for more items than there is now, with the same contents. It at least doubles.
bool loopwise_extend(Worker *worker, Slot *slot, int64_t count, int64_t each) {
    int64_t size;
    char *memory = NULL;
    if (!__builtin_mul_overflow(count, each, &size) && size <= worker->job->call->allowance) {
        size = max(size, max(2 * slot->capacity, FIRST_ITEMS * each));
        if (charge(worker, slot, size)) memory = obtain(NULL, size, false);
    }
    if (!memory) {
        fail_job(worker->job, OUT_OF_MEMORY);
        return false;
    }
    charge(worker, slot, -slot->capacity);
    move(slot, memory, size);
    return true;
}

// Makes a tape hold `needed` bytes, at least doubling it. It takes a kept block of any size, since it
// may well need that again.
bool loopwise_grow(Worker *worker, Slot *slot, int64_t needed) {
    int64_t size = max(needed, max(2 * slot->capacity, SMALLEST_TAPE));
    char *old = slot->memory, *memory = NULL;
    if (charge(worker, slot, size - slot->capacity)) {
        if (old && header(old)->size >= size) memory = old;
        else if ((memory = reuse(size, INT64_MAX))) move(slot, memory, size);
        else if (old && size > HUGE_BLOCK) memory = resize(old, size);
        else if ((memory = fresh(size, false))) move(slot, memory, size);
    }
    if (!memory) {
        fail_job(worker->job, TAPE_FULL);
        return false;
    }
    slot->memory = memory;
    slot->capacity = size;
    return true;
}
