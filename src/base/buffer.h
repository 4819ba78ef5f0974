#ifndef VT_BASE_BUFFER_H
#define VT_BASE_BUFFER_H

#include "core.h"

/* True if the buffer's pages came straight from the system and are yet to be touched. */
bool vt_buffer_is_fresh(const VtBuffer *buffer);

#endif
