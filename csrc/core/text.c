#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/alloc.h"

static void grow(bw_text *text, size_t needed) {
    size_t capacity = 2 * (text->length + needed) + 1024;
    char *larger = bw_realloc(text->characters, capacity, 1);
    text->failed = larger == NULL;
    if (larger == NULL) return;
    text->characters = larger;
    text->capacity = capacity;
}

void bw_text_add(bw_text *text, const char *format, ...) {
    if (text->characters == NULL && !text->failed) grow(text, 0);
    while (!text->failed) {
        size_t room = text->capacity - text->length;
        va_list arguments;
        va_start(arguments, format);
        int needed = vsnprintf(text->characters + text->length, room, format, arguments);
        va_end(arguments);
        if (needed < 0) {
            text->failed = true;
        } else if ((size_t)needed < room) {
            text->length += (size_t)needed;
            return;
        } else {
            grow(text, (size_t)needed);
        }
    }
}

void bw_text_move(bw_text *text, bw_text *part) {
    if (part->length > 0) bw_text_add(text, "%s", part->characters);
    text->failed |= part->failed;
    bw_text_free(part);
}

void bw_text_free(bw_text *text) {
    bw_free(text->characters);
    *text = (bw_text){0};
}
