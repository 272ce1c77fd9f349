#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

void bw_error_set(bw_error *err, bw_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->status = status;
    err->site = -1;
}
