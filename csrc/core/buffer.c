/* A buffer and its memory are one block. Blocks come in four sizes for each doubling, and freed ones wait in
 * a list for their size: small ones with the thread that freed them, the rest under one lock. */
#include "core/buffer.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/alloc.h"

#define HEADER_BYTES ((size_t)2 * BW_ALIGNMENT)
#define CLASS_COUNT 84       /* up to 256 MiB */
#define LOCAL_CLASS_COUNT 36 /* up to 64 KiB */
#define LOCAL_LIMIT_BYTES ((size_t)1 << 20)
#define COMMON_LIMIT_BYTES ((size_t)320 << 20)
#define GIANT_SHARE_OF_MEMORY 16
#define MOST_LAYOUTS 64
#define MOST_LAYOUT_GROWTH 10 /* how many times its own size a buffer's earlier layouts may take */

#if BW_CHECKS_ADDRESSES
#include <sanitizer/asan_interface.h>
#endif

_Static_assert(sizeof(bw_buffer) <= HEADER_BYTES, "the header must fit before the data");

typedef struct free_lists {
    bw_buffer *heads[CLASS_COUNT];
    size_t bytes;
} free_lists;

static _Thread_local struct {
    free_lists lists;
    bool freed_at_exit;
} local;

static free_lists common;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `common` and what buffers keep */
static _Atomic(bw_buffer *) giant; /* the last that was freed of those too large for a list, or NULL */
static pthread_key_t exit_key;
static bool has_exit_key;

static size_t class_bytes(int size_class) {
    if (size_class < 8) return (size_t)(size_class + 1) * BW_ALIGNMENT;
    return ((size_t)(size_class % 4 + 5) << (size_class / 4 - 1)) * BW_ALIGNMENT;
}

/* Recycled and rounded blocks would hide faults from AddressSanitizer. */
static bool is_pooled(int size_class) {
    return !BW_CHECKS_ADDRESSES && size_class < CLASS_COUNT;
}

static size_t block_bytes(int size_class) {
    return HEADER_BYTES + class_bytes(size_class);
}

static inline bw_buffer *pop(free_lists *lists, int size_class) {
    bw_buffer *buffer = lists->heads[size_class];
    if (buffer == NULL) return NULL;
    lists->heads[size_class] = buffer->next_free;
    lists->bytes -= block_bytes(size_class);
    return buffer;
}

static inline void push(free_lists *lists, bw_buffer *buffer) {
    buffer->next_free = lists->heads[buffer->size_class];
    lists->heads[buffer->size_class] = buffer;
    lists->bytes += block_bytes(buffer->size_class);
}

static void empty(free_lists *lists) {
    for (int size_class = 0; size_class < CLASS_COUNT; size_class++) {
        while (lists->heads[size_class] != NULL)
            bw_free(pop(lists, size_class));
    }
}

static void lock_pool(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_pool(void) {
    pthread_mutex_unlock(&lock);
}

static void on_thread_exit(void *lists) {
    empty(lists);
    local.freed_at_exit = false;
}

__attribute__((constructor)) static void set_up_pool(void) {
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
    /* A child must not inherit the lock from a thread that it lacks. */
    pthread_atfork(lock_pool, unlock_pool, unlock_pool);
}

void bw_pool_trim(void) {
    bw_free(atomic_exchange(&giant, NULL));
    empty(&local.lists);
    lock_pool();
    empty(&common);
    unlock_pool();
}

static bw_buffer *obtain_slowly(int size_class, size_t capacity) {
    bw_buffer *buffer = NULL;
    if (is_pooled(size_class)) {
        lock_pool();
        buffer = pop(&common, size_class);
        unlock_pool();
        if (buffer != NULL) return buffer;
    } else {
        buffer = atomic_exchange(&giant, NULL);
        if (buffer != NULL && buffer->capacity == capacity) return buffer;
        bw_free(buffer);
    }
    buffer = bw_malloc_aligned(HEADER_BYTES + capacity);
    if (buffer != NULL) bw_prefer_huge_pages(buffer, HEADER_BYTES + capacity);
    return buffer;
}

bw_status bw_buffer_new(size_t bytes, bw_buffer **out, bw_error *err) {
    int size_class = bw_size_class(bytes);
    size_t capacity = is_pooled(size_class) ? class_bytes(size_class) : bytes;
    bw_buffer *buffer = NULL;
    if (bytes <= PTRDIFF_MAX && !bw_allocation_must_fail()) {
        if (size_class < LOCAL_CLASS_COUNT) buffer = pop(&local.lists, size_class);
        if (buffer == NULL) buffer = obtain_slowly(size_class, capacity);
    }
    if (buffer == NULL) return bw_fail(err, BW_MEMORY_ERROR, "Unable to allocate %zu bytes", bytes);
#if BW_CHECKS_ADDRESSES
    ASAN_POISON_MEMORY_REGION(buffer + 1, HEADER_BYTES - sizeof *buffer); /* what lies just before the data */
#endif
    atomic_init(&buffer->references, 1);
    atomic_init(&buffer->version, 0);
    buffer->data = (char *)buffer + HEADER_BYTES;
    buffer->capacity = capacity;
    buffer->flags = 0;
    buffer->size_class = size_class;
    buffer->is_concatenation = false;
    buffer->owner = NULL;
    buffer->release_owner = NULL;
    buffer->cache = buffer->layouts = NULL;
    *out = buffer;
    return BW_OK;
}

bw_status bw_buffer_wrap(void *data, size_t bytes, uint32_t flags, void *owner,
                         void (*release_owner)(void *owner), bw_buffer **out, bw_error *err) {
    BW_TRY(bw_buffer_new(0, out, err));
    bw_buffer *buffer = *out;
    buffer->data = data;
    buffer->capacity = bytes;
    buffer->flags = flags | BW_BUFFER_FOREIGN;
    buffer->owner = owner;
    buffer->release_owner = release_owner;
    return BW_OK;
}

static bool keep_locally(bw_buffer *buffer) {
    if (buffer->size_class >= LOCAL_CLASS_COUNT || local.lists.bytes > LOCAL_LIMIT_BYTES) return false;
    if (!local.freed_at_exit) {
        if (!has_exit_key || pthread_setspecific(exit_key, &local.lists) != 0) return false;
        local.freed_at_exit = true;
    }
    push(&local.lists, buffer);
    return true;
}

static void keep_in_common(bw_buffer *buffer) {
    lock_pool();
    /* Starting afresh also clears out the sizes that are no longer asked for. */
    if (common.bytes + block_bytes(buffer->size_class) > COMMON_LIMIT_BYTES) empty(&common);
    push(&common, buffer);
    unlock_pool();
}

/* Pages that the system may take still count towards such a limit. */
static inline bool is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

/* Fresh pages take as long to map and clear as to fill. So a giant's stay, but only until the system wants
 * them. */
static void keep_giant(bw_buffer *buffer) {
#ifdef MADV_FREE
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = page - (uintptr_t)buffer->data % page;
    const size_t pages = buffer->capacity / page;
    if (!BW_CHECKS_ADDRESSES && pages <= (size_t)sysconf(_SC_PHYS_PAGES) / GIANT_SHARE_OF_MEMORY &&
        !is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA) &&
        madvise(buffer->data + skipped, (pages - 1) * page, MADV_FREE) == 0)
        buffer = atomic_exchange(&giant, buffer);
#endif
    bw_free(buffer);
}

void bw_buffer_destroy(bw_buffer *buffer) {
    bw_buffer_release(buffer->cache);
    bw_buffer_release(buffer->layouts);
    if (buffer->release_owner != NULL) buffer->release_owner(buffer->owner);
    if (!is_pooled(buffer->size_class))
        keep_giant(buffer);
    else if (!keep_locally(buffer))
        keep_in_common(buffer);
}

void bw_buffer_changed(bw_buffer *buffer) {
    lock_pool();
    bw_buffer *stale = buffer->cache, *layouts = buffer->layouts;
    buffer->cache = buffer->layouts = NULL;
    atomic_fetch_add(&buffer->version, 1);
    unlock_pool();
    bw_buffer_release(stale);
    bw_buffer_release(layouts);
}

bw_buffer *bw_buffer_get_cache(bw_buffer *buffer) {
    lock_pool();
    bw_buffer *derived = buffer->cache;
    if (derived != NULL) bw_buffer_retain(derived);
    unlock_pool();
    return derived;
}

void bw_buffer_set_cache(bw_buffer *buffer, bw_buffer *derived, uint64_t version) {
    bw_buffer *replaced = NULL;
    lock_pool();
    if (atomic_load(&buffer->version) == version) {
        bw_buffer_retain(derived);
        replaced = buffer->cache;
        buffer->cache = derived;
    }
    unlock_pool();
    bw_buffer_release(replaced);
}

bw_buffer *bw_buffer_find_layout(bw_buffer *buffer, const void *key, size_t key_bytes) {
    lock_pool();
    bw_buffer *layout = buffer->layouts;
    while (layout != NULL && memcmp(layout->data, key, key_bytes) != 0)
        layout = layout->layouts;
    if (layout != NULL) bw_buffer_retain(layout);
    unlock_pool();
    return layout;
}

void bw_buffer_keep_layout(bw_buffer *buffer, bw_buffer *layout, uint64_t version) {
    lock_pool();
    size_t count = 0, bytes = 0;
    for (const bw_buffer *kept = buffer->layouts; kept != NULL; kept = kept->layouts, count++)
        bytes += kept->capacity;
    const bool has_room = count < MOST_LAYOUTS && bytes / MOST_LAYOUT_GROWTH <= buffer->capacity;
    if (has_room && atomic_load(&buffer->version) == version) {
        bw_buffer_retain(layout);
        layout->layouts = buffer->layouts;
        buffer->layouts = layout;
    }
    unlock_pool();
}
