/* The disk cache of compiled libraries; docs/reference/cache.md has its promises. Any number of threads and
 * processes may use it at once. Whatever goes wrong is a miss, and is not reported. */
#ifndef BW_TOOLCHAIN_CACHE_H
#define BW_TOOLCHAIN_CACHE_H

#include "toolchain/files.h"
#include "toolchain/sha256.h"

enum { BW_LARGEST_CACHED_BYTES = 16 << 20 };

/* A *hint* is an empty file. It says that a program with this outline has had an entry, so that the others
 * need not even be written as C to be looked up. */
bool bw_cache_has_hint(char *const environment[], const bw_digest *outline);
void bw_cache_add_hint(char *const environment[], const bw_digest *outline);

/* Gives what this user stored under the key, if it is intact. */
bool bw_cache_read(char *const environment[], const bw_digest *key, bw_bytes *library);

/* Makes the folder if need be, and removes what was used longest ago if it is full. */
void bw_cache_write(char *const environment[], const bw_digest *key, bw_bytes library);

#endif
