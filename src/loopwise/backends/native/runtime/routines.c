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

int loopwise_sort(int (*sort)(void *row, int64_t length, void *array), char **arrays,
                  int64_t *lengths, int64_t *strides, int64_t size);

// Runs the loop of a generalized ufunc once for each lane in `active`. A lane has `count` words: the
// addresses of `arrays` arrays, then `lengths` lengths, then the strides.
void loopwise_routine(Worker *worker, UfuncLoop *loop, int64_t *words, int64_t arrays, int64_t lengths,
                      int64_t count, int64_t lanes, uint64_t active) {
    if (loop->run != (void *)loopwise_sort) prepare(worker->job);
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

enum { SERIAL_PRODUCT = 4096 };  // In multiply-adds. No BLAS starts threads for so few.

// BLAS takes everything by reference. Its integers have 32 or 64 bits, according to how SciPy was
// built. On a little-endian processor, a small 64-bit integer reads the same either way.
typedef void Gemm(char *flip_a, char *flip_b, int64_t *m, int64_t *n, int64_t *k, void *alpha,
                  void *a, int64_t *lda, void *b, int64_t *ldb, void *beta, void *c, int64_t *ldc);

// `c = a @ b` as BLAS has it, in pieces whose lengths and strides are at most `most`. Along an axis
// whose stride is larger, a piece has length one, so that the stride is not used.
void loopwise_gemm(Worker *worker, Gemm *gemm, int64_t size, int64_t most, int64_t flip_a,
                   int64_t flip_b, int64_t m, int64_t n, int64_t k, char *a, int64_t lda,
                   char *b, int64_t ldb, char *c, int64_t ldc) {
    if ((double)m * n * k > SERIAL_PRODUCT) prepare(worker->job);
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
