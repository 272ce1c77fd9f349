/* How much of its stack a thread has left, so that deep recursion can be refused in time. */
#ifndef BW_CORE_STACK_H
#define BW_CORE_STACK_H

#include <stddef.h>

/* In bytes. SIZE_MAX if the system does not say, or the caller runs on a coroutine's stack. */
size_t bw_stack_room(void);

#endif
