// Calls of NumPy's and SciPy's own code.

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

// ---- Routines on whole arrays ----

typedef enum { UFUNC, SORT, FORTRAN } Convention;

// One lane's part of a buffer: `count` numbers of `size` bytes, which lie `spacing` bytes apart.
typedef struct {
    char *start, *room;
    int64_t count, size, spacing, is_written;
} Argument;

enum { MOST_ARGUMENTS = 24, MOST_SIZES = 24 };  // `zheevr` has 23 arguments, and `lstsq` 20 sizes.

// The caller clears the stack, so a function ignores the arguments that it does not take.
#define SIX(p) (p)[0], (p)[1], (p)[2], (p)[3], (p)[4], (p)[5]
#define SIX_POINTERS char *, char *, char *, char *, char *, char *
typedef int Function(SIX_POINTERS, SIX_POINTERS, SIX_POINTERS, SIX_POINTERS);

static void copy_strided(char *to, int64_t to_stride, char *from, int64_t from_stride,
                         int64_t length, int64_t size) {
    if (size == 8) {
        for (; length--; to += to_stride, from += from_stride) __builtin_memcpy(to, from, 8);
    } else if (size == 4) {
        for (; length--; to += to_stride, from += from_stride) __builtin_memcpy(to, from, 4);
    } else {
        for (; length--; to += to_stride, from += from_stride) __builtin_memcpy(to, from, size);
    }
}

// Gives whether memory ran out. A ufunc's `sizes` end with its strides, and `lengths` come before.
static bool call_routine(void *callee, Convention convention, Argument *given, int64_t count,
                         int64_t *sizes, int64_t lengths) {
    char *p[MOST_ARGUMENTS] = {0};
    for (int64_t k = 0; k < count; k++) {
        Argument x = given[k];
        p[k] = x.spacing == x.size || x.count <= 1 ? x.start : x.room;
        if (p[k] != x.start) copy_strided(p[k], x.size, x.start, x.spacing, x.count, x.size);
    }
    if (convention == UFUNC) {
        UfuncLoop *loop = callee;
        loop->run(loop->context, p, sizes, sizes + lengths, loop->data);
    } else if (convention == FORTRAN || sizes[0] > 1) {
        if (convention == SORT) p[count] = (char *)sizes[0];
        int status = ((Function *)callee)(SIX(p), SIX(p + 6), SIX(p + 12), SIX(p + 18));
        if (convention == SORT && status) return true;
    }
    for (int64_t k = 0; k < count; k++) {
        Argument x = given[k];
        if (x.is_written && p[k] != x.start)
            copy_strided(x.start, x.spacing, p[k], x.size, x.count, x.size);
    }
    return false;
}

// Calls a routine once for each lane in `active`, and gives whether the job has failed. A lane's
// column of `words` has `count` `Argument`s, and then `sizes` numbers.
bool loopwise_routine(Worker *worker, void *callee, int64_t *words, int64_t convention,
                      int64_t uses_blas, int64_t count, int64_t sizes, int64_t lengths,
                      int64_t lanes, uint64_t active) {
    if (uses_blas) prepare(worker->job);
    Argument given[MOST_ARGUMENTS];
    int64_t own[MOST_SIZES];
    for (; active; active &= active - 1) {
        int64_t *w = words + __builtin_ctzll(active);
        for (int64_t k = 0; k < count; k++, w += 6 * lanes)
            given[k] = (Argument){(char *)w[0], (char *)w[lanes], w[2 * lanes],
                                  w[3 * lanes], w[4 * lanes], w[5 * lanes]};
        for (int64_t k = 0; k < sizes; k++) own[k] = w[k * lanes];
        if (call_routine(callee, convention, given, count, own, lengths)) {
            fail_job(worker->job, OUT_OF_MEMORY);
            return true;
        }
    }
    return false;
}

// ---- Matrix products ----

enum {
    SERIAL_PRODUCT = 4096,     // In multiply-adds. No BLAS starts threads for so few.
    POLLED_PRODUCT = 1 << 29,  // A larger one adds its terms in pieces, to notice Ctrl-C.
    FEWEST_TERMS = 64,         // In such a piece.
};

// BLAS takes everything by reference. Its integers have 32 or 64 bits, according to how SciPy was
// built. On a little-endian processor, a small 64-bit integer reads the same either way.
typedef void Gemm(char *flip_a, char *flip_b, int64_t *m, int64_t *n, int64_t *k, void *alpha,
                  void *a, int64_t *lda, void *b, int64_t *ldb, void *beta, void *c, int64_t *ldc);

// `c = a @ b` as BLAS has it, in pieces whose lengths and strides are at most `most`. Along an axis
// whose stride is larger, a piece has length one, so that the stride is not used. False if the
// example is abandoned.
bool loopwise_gemm(Worker *worker, Gemm *gemm, int64_t size, int64_t most, int64_t flip_a,
                   int64_t flip_b, int64_t m, int64_t n, int64_t k, char *a, int64_t lda,
                   char *b, int64_t ldb, char *c, int64_t ldc) {
    if ((double)m * n * k > SERIAL_PRODUCT) prepare(worker->job);
    int64_t a_m = flip_a ? lda : 1, a_k = flip_a ? 1 : lda;
    int64_t b_k = flip_b ? ldb : 1, b_n = flip_b ? 1 : ldb;
    int64_t by_m = a_m > most ? 1 : most, by_n = max(b_n, ldc) > most ? 1 : most;
    int64_t by_k = max(a_k, b_k) > most ? 1 : most;
    by_k = min(by_k, max(POLLED_PRODUCT / max(m * n, 1), FEWEST_TERMS));
    int64_t spacings[] = {min(lda, most), min(ldb, most), min(ldc, most)};
    double zero = 0;
    void *one = size == sizeof(float) ? (void *)&(float){1} : &(double){1};
    for (int64_t j = 0; j < n; j += by_n)
        for (int64_t i = 0; i < m; i += by_m)
            for (int64_t p = 0; p < max(k, 1); p += by_k) {
                if (p && !may_go_on(worker, NO_SITE)) return false;
                int64_t piece[] = {min(m - i, by_m), min(n - j, by_n), min(k - p, by_k)};
                gemm(&(char){flip_a ? 'T' : 'N'}, &(char){flip_b ? 'T' : 'N'}, piece, piece + 1,
                     piece + 2, one, a + (i * a_m + p * a_k) * size, spacings,
                     b + (p * b_k + j * b_n) * size, spacings + 1, p ? one : &zero,
                     c + (i + j * ldc) * size, spacings + 2);
            }
    return true;
}
