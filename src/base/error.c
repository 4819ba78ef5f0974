#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void vt_error_set(VtError *error, VtStatus status, const char *format, ...) {
    error->status = status;
    error->system_errno = 0;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}
