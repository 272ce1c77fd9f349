/* The disk cache of compiled libraries; docs/reference/cache.md has its promises. Any number of threads and
 * processes may use it at once. Whatever goes wrong is a miss, and is not reported. */
#ifndef BW_TOOLCHAIN_CACHE_H
#define BW_TOOLCHAIN_CACHE_H

#include "toolchain/files.h"
#include "toolchain/sha256.h"

enum { BW_LARGEST_CACHED_BYTES = 16 << 20 };

/* Whether the cache is switched on, and has a folder that can be trusted. */
bool bw_cache_exists(char *const environment[]);

/* Gives what this user stored under the key, if it is intact. */
bool bw_cache_read(char *const environment[], const bw_digest *key, bw_bytes *library);

/* Makes the folder if need be, and removes what was used longest ago if it is full. */
void bw_cache_write(char *const environment[], const bw_digest *key, bw_bytes library);

#endif
