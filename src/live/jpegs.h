/* Splits Motion JPEG into pictures, each as soon as it ends. Whatever lies between them is skipped, such as
 * the headers of a multipart body. */
#ifndef VT_LIVE_JPEGS_H
#define VT_LIVE_JPEGS_H

#include "live/arrival.h"

/* A zeroed one stands at the start of its pipe. */
typedef struct VtJpegs {
    int64_t position;
    AVCodecParameters *parameters;
} VtJpegs;

VtStatus vt_jpegs_next(VtJpegs *jpegs, VtLiveInput *input, VtArrival *arrival, VtError *error);
void vt_jpegs_clear(VtJpegs *jpegs);

#endif
