/* Naming what a file is, once it has failed to open as a video. A file that opens never pays for this, and is
 * never refused by it. */
#ifndef VT_MEDIA_CONTAINER_DIAGNOSIS_H
#define VT_MEDIA_CONTAINER_DIAGNOSIS_H

#include "media/source/source.h"

/* `error` holds a failure to open. If the source's bytes show a plainer cause, that replaces it. Returns the
 * status that `error` then has. */
VtStatus vt_diagnose(VtSource *source, VtError *error);

/* Writes the start of a file's own text into `shown` as printable ASCII, with all other bytes escaped. */
void vt_quote(char *shown, size_t capacity, const uint8_t *text, size_t size);

#endif
