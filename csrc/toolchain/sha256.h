/* SHA-256, as FIPS 180-4 defines it. */
#ifndef BW_TOOLCHAIN_SHA256_H
#define BW_TOOLCHAIN_SHA256_H

#include <stddef.h>
#include <stdint.h>

typedef struct bw_sha256 {
    uint32_t state[8];
    uint64_t length; /* in bytes */
    uint8_t block[64];
} bw_sha256;

enum { BW_DIGEST_LENGTH = 64 };
typedef struct bw_digest {
    char hex[BW_DIGEST_LENGTH + 1];
} bw_digest;

bw_sha256 bw_sha256_start(void);
void bw_sha256_add(bw_sha256 *hash, const void *bytes, size_t count);
bw_digest bw_sha256_finish(bw_sha256 *hash);

#endif
