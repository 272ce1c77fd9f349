/* Reads and writes whole files. Without stdio, whose buffer a forked child would flush again. */
#ifndef BW_TOOLCHAIN_FILES_H
#define BW_TOOLCHAIN_FILES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct bw_bytes {
    char *data; /* for bw_free */
    size_t size;
} bw_bytes;

/* Reads an open file, unless it is no regular one or has more than `most` bytes. */
bool bw_read_all(int file, size_t most, bw_bytes *out);

/* Sets errno on failure. */
bool bw_write_all(int file, const char *data, size_t size);

#endif
