/* A string that grows. Zeroed, it is empty. After a failed allocation it ignores what is added, so that
 * `failed` needs checking only once, at the end. */
#ifndef BW_CORE_TEXT_H
#define BW_CORE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct bw_text {
    char *characters; /* NULL until something is added */
    size_t length, capacity;
    bool failed;
} bw_text;

void bw_text_add(bw_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds `part`, and leaves that empty. */
void bw_text_move(bw_text *text, bw_text *part);

/* Leaves it empty. */
void bw_text_free(bw_text *text);

#endif
