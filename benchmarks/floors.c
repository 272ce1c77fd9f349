/* The quickest loops that one core can run, for floors.py. */
#include <stdint.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

enum { LANES = VECTOR_BYTES / 4, SUMS = 12, LINE = 64, STREAMS = 2 };

typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));

/* Does `count` float32 multiply-adds, in registers. */
float multiply_add(int64_t count, float factor) {
    floats sums[SUMS], total = {0};
#pragma GCC unroll 16
    for (int i = 0; i < SUMS; i++)
        sums[i] = total + (float)i;
    for (; count > 0; count -= SUMS * LANES) {
#pragma GCC unroll 16
        for (int i = 0; i < SUMS; i++)
            sums[i] = sums[i] * factor + factor;
    }
#pragma GCC unroll 16
    for (int i = 0; i < SUMS; i++)
        total += sums[i];
    return total[0];
}

static inline words read_line(const char *line, int64_t ahead) {
    words seen = {0};
    if (ahead != 0) __builtin_prefetch(line + ahead, 0, 2);
#pragma GCC unroll 4
    for (int i = 0; i < LINE / VECTOR_BYTES; i++)
        seen |= ((const words *)line)[i];
    return seen;
}

/* Reads aligned memory `times` times. Fetching `ahead` helps with main memory, and hinders with a cache. */
uint32_t read_memory(const char *data, int64_t bytes, int64_t times, int64_t ahead) {
    const int64_t stream_bytes = bytes / STREAMS / LINE * LINE;
    words seen[STREAMS] = {{0}};
    for (; times > 0; times--) {
        for (int64_t i = 0; i < stream_bytes; i += LINE) {
#pragma GCC unroll 4
            for (int stream = 0; stream < STREAMS; stream++)
                seen[stream] |= read_line(data + stream * stream_bytes + i, ahead);
        }
    }
    uint32_t total = 0;
    for (int lane = 0; lane < STREAMS * LANES; lane++)
        total |= seen[lane / LANES][lane % LANES];
    return total;
}
