#include "toolchain/files.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/alloc.h"

bool bw_read_all(int file, size_t most, bw_bytes *out) {
    struct stat facts;
    if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode) || (uint64_t)facts.st_size > most) return false;
    const size_t size = (size_t)facts.st_size;
    char *data = bw_malloc(size, 1);
    if (data == NULL) return false;
    for (size_t done = 0; done < size;) {
        const ssize_t count = read(file, data + done, size - done);
        if (count > 0) {
            done += (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            bw_free(data);
            return false;
        }
    }
    *out = (bw_bytes){data, size};
    return true;
}

bool bw_write_all(int file, const char *data, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = write(file, data + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}
