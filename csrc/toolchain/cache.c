/* An entry is the file KEY.code: a library, and then a *seal*, which is the digest of the key and the
 * library. It is written under another name and renamed, so nobody needs a lock. Its time is that of its last
 * use. */
#include "toolchain/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "toolchain/environment.h"

#define ENDING ".code"

/* A full cache is cut down further than it must be, so that few writes have to sort it. */
enum { MOST_BYTES = 128 << 20, BYTES_AFTER_TRIMMING = 96 << 20, NAME_BYTES = 128 };

/* ---- The folder ---- */

static bool find_folder(char *const environment[], char path[PATH_MAX]) {
    if (strcmp(bw_environment_get(environment, "BRANCHWISE_CACHE", ""), "0") == 0) return false;
    const char *chosen = bw_environment_get(environment, "BRANCHWISE_CACHE_DIR", NULL);
    if (chosen != NULL) return snprintf(path, PATH_MAX, "%s", chosen) < PATH_MAX;
    const char *caches = bw_environment_get(environment, "XDG_CACHE_HOME", "");
    if (caches[0] == '/') return snprintf(path, PATH_MAX, "%s/branchwise", caches) < PATH_MAX;
    const char *home = bw_environment_get(environment, "HOME", "");
    return home[0] == '/' && snprintf(path, PATH_MAX, "%s/.cache/branchwise", home) < PATH_MAX;
}

/* Opens what this user owns and nobody else can write, or gives -1. */
static int open_private(int folder, const char *name, int flags) {
    const int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    if (file < 0) return -1;
    struct stat facts;
    if (fstat(file, &facts) == 0 && facts.st_uid == geteuid() && (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0)
        return file;
    close(file);
    return -1;
}

/* Makes the missing folders of a path, but none in another user's, as under `sudo` with that user's HOME. */
static void make_folders(char path[]) {
    struct stat parent, next;
    if (stat(path[0] == '/' ? "/" : ".", &parent) != 0) return;
    for (char *end = path; *end != '\0'; parent = next) {
        end += 1 + strcspn(end + 1, "/");
        const char separator = *end;
        *end = '\0';
        if (parent.st_uid == geteuid() || (parent.st_mode & (S_IWGRP | S_IWOTH)) != 0) mkdir(path, 0700);
        const bool exists = stat(path, &next) == 0;
        *end = separator;
        if (!exists) return;
    }
}

static int open_folder(char *const environment[], bool may_make) {
    char path[PATH_MAX];
    if (!find_folder(environment, path)) return -1;
    if (may_make && access(path, F_OK) != 0) make_folders(path);
    return open_private(AT_FDCWD, path, O_DIRECTORY);
}

/* Marks it as used, and gives false if it does not exist. */
static bool touch_hint(char *const environment[], const bw_digest *outline, int flags) {
    const int folder = open_folder(environment, false);
    if (folder < 0) return false;
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s" ENDING ".hint", outline->hex);
    const int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | flags, 0600);
    close(folder);
    if (file < 0) return false;
    futimens(file, NULL);
    close(file);
    return true;
}

bool bw_cache_has_hint(char *const environment[], const bw_digest *outline) {
    return touch_hint(environment, outline, 0);
}

void bw_cache_add_hint(char *const environment[], const bw_digest *outline) {
    touch_hint(environment, outline, O_CREAT);
}

/* ---- Its size ---- */

typedef struct entry {
    char name[NAME_BYTES];
    int64_t bytes, used_at;
} entry;

typedef struct listing {
    entry *entries;
    size_t count, capacity;
    int64_t bytes;
} listing;

/* That of an entry, of one that was never finished, or of a hint. The folder may hold the user's own files
 * too. */
static bool is_our_name(const char *name) {
    return strspn(name, "0123456789abcdef") == BW_DIGEST_LENGTH && strlen(name) < NAME_BYTES &&
           strncmp(name + BW_DIGEST_LENGTH, ENDING, strlen(ENDING)) == 0;
}

static bool list_entries(DIR *folder, listing *all) {
    for (const struct dirent *item; (item = readdir(folder)) != NULL;) {
        struct stat facts;
        if (!is_our_name(item->d_name) ||
            fstatat(dirfd(folder), item->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (all->count == all->capacity) {
            all->capacity = 2 * all->capacity + 64;
            entry *more = bw_realloc(all->entries, all->capacity, sizeof *more);
            if (more == NULL) return false;
            all->entries = more;
        }
        entry *added = &all->entries[all->count++];
        *added = (entry){.bytes = facts.st_size, .used_at = facts.st_mtime};
        memcpy(added->name, item->d_name, strlen(item->d_name));
        all->bytes += added->bytes;
    }
    return true;
}

static int compare_last_uses(const void *first, const void *second) {
    const int64_t a = ((const entry *)first)->used_at, b = ((const entry *)second)->used_at;
    return (a > b) - (a < b);
}

static void trim(DIR *folder) {
    listing all = {0};
    if (list_entries(folder, &all) && all.bytes > MOST_BYTES) {
        qsort(all.entries, all.count, sizeof *all.entries, compare_last_uses);
        for (size_t i = 0; i < all.count && all.bytes > BYTES_AFTER_TRIMMING; i++) {
            if (unlinkat(dirfd(folder), all.entries[i].name, 0) == 0 || errno == ENOENT)
                all.bytes -= all.entries[i].bytes;
        }
    }
    bw_free(all.entries);
}

/* ---- Entries ---- */

static void name_entry(const bw_digest *key, char name[NAME_BYTES]) {
    snprintf(name, NAME_BYTES, "%s" ENDING, key->hex);
}

static bw_digest seal_of(const bw_digest *key, bw_bytes library) {
    bw_sha256 hash = bw_sha256_start();
    bw_sha256_add(&hash, key->hex, BW_DIGEST_LENGTH);
    bw_sha256_add(&hash, library.data, library.size);
    return bw_sha256_finish(&hash);
}

static bool read_entry(int file, const bw_digest *key, bw_bytes *library) {
    if (!bw_read_all(file, BW_LARGEST_CACHED_BYTES + BW_DIGEST_LENGTH, library)) return false;
    if (library->size > BW_DIGEST_LENGTH) {
        library->size -= BW_DIGEST_LENGTH;
        const bw_digest seal = seal_of(key, *library);
        if (memcmp(seal.hex, library->data + library->size, BW_DIGEST_LENGTH) == 0) return true;
    }
    bw_free(library->data);
    return false;
}

bool bw_cache_read(char *const environment[], const bw_digest *key, bw_bytes *library) {
    const int folder = open_folder(environment, false);
    if (folder < 0) return false;
    char name[NAME_BYTES];
    name_entry(key, name);
    const int file = open_private(folder, name, O_NOFOLLOW);
    close(folder);
    if (file < 0) return false;
    const bool is_intact = read_entry(file, key, library);
    if (is_intact) futimens(file, NULL);
    close(file);
    return is_intact;
}

/* It does not wait for the disk: after a crash, the seal tells whether all was written. */
static void write_entry(int folder, const bw_digest *key, bw_bytes library) {
    char name[NAME_BYTES], draft[NAME_BYTES];
    name_entry(key, name);
    snprintf(draft, sizeof draft, "%s" ENDING ".%d.%" PRId64, key->hex, (int)getpid(), bw_now_nanoseconds());
    const int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) return;
    const bw_digest seal = seal_of(key, library);
    const bool is_written =
        bw_write_all(file, library.data, library.size) && bw_write_all(file, seal.hex, BW_DIGEST_LENGTH);
    if (close(file) != 0 || !is_written || renameat(folder, draft, folder, name) != 0)
        unlinkat(folder, draft, 0);
}

void bw_cache_write(char *const environment[], const bw_digest *key, bw_bytes library) {
    const int descriptor = open_folder(environment, true);
    if (descriptor < 0) return;
    DIR *folder = fdopendir(descriptor);
    if (folder == NULL) {
        close(descriptor);
        return;
    }
    write_entry(descriptor, key, library);
    trim(folder);
    closedir(folder);
}
