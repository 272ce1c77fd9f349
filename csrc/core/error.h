/* Failure is a return value. The binding turns each status into a Python exception. */
#ifndef BW_CORE_ERROR_H
#define BW_CORE_ERROR_H

#include <stdint.h>

typedef enum bw_status {
    BW_OK,
    BW_VALUE_ERROR,
    BW_INDEX_ERROR,
    BW_TYPE_ERROR,
    BW_ZERO_DIVISION_ERROR,
    BW_OVERFLOW_ERROR,
    BW_LINALG_ERROR,
    BW_MEMORY_ERROR,
    BW_FEED_ERROR,     /* a declared input does not fit */
    BW_REFUSAL,        /* Python has an answer that we cannot give */
    BW_INTERRUPT,      /* the host's poll asked to stop */
    BW_HOST_EXCEPTION, /* the host holds the exception */
    BW_INTERNAL_ERROR, /* a misused builder, or a bug of ours */
} bw_status;

/* A status as a member of a set. */
#define BW_STATUS_BIT(status) (1u << (unsigned)(status))

#define BW_MESSAGE_BYTES 512

/* Written only on failure, so it needs no initial value. */
typedef struct bw_error {
    bw_status status;
    int32_t site; /* of the node that failed in a run, else -1 */
    char message[BW_MESSAGE_BYTES];
} bw_error;

void bw_error_set(bw_error *err, bw_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

/* Fills `err` and gives `status`. A macro, so that static analysis sees which status returns. */
#define bw_fail(err, status, ...) (bw_error_set(err, status, __VA_ARGS__), (status))

static inline bw_status bw_out_of_memory(bw_error *err) {
    return bw_fail(err, BW_MEMORY_ERROR, "out of memory");
}

/* Returns a failure to the caller. For use while the function owns nothing. */
#define BW_TRY(expression)                                                                                   \
    do {                                                                                                     \
        bw_status tried_status = (expression);                                                               \
        if (tried_status != BW_OK) return tried_status;                                                      \
    } while (0)

#endif
