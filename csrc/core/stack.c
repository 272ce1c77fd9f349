#include "core/stack.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct extent {
    uintptr_t lowest;
    size_t bytes;
} extent;

static extent find_stack(void) {
#ifdef __APPLE__
    const size_t bytes = pthread_get_stacksize_np(pthread_self());
    return (extent){(uintptr_t)pthread_get_stackaddr_np(pthread_self()) - bytes, bytes};
#else
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return (extent){0};
    void *lowest = NULL;
    size_t bytes = 0;
    pthread_attr_getstack(&attributes, &lowest, &bytes);
    pthread_attr_destroy(&attributes);
    return (extent){(uintptr_t)lowest, bytes};
#endif
}

size_t bw_stack_room(void) {
    static _Thread_local extent stack;
    static _Thread_local bool is_known;
    if (!is_known) stack = find_stack();
    is_known = true;
    const size_t room = (uintptr_t)__builtin_frame_address(0) - stack.lowest;
    return room <= stack.bytes ? room : SIZE_MAX;
}
