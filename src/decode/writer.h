/* Puts decoded frames into a request's memory: converted once per view, and copied for repeats. */
#ifndef VT_DECODE_WRITER_H
#define VT_DECODE_WRITER_H

#include "convert/plan.h"
#include "decode/frame.h"

/* Clips that overlap in time take turns, each with its own view. */
enum { VT_WRITER_PLANS = 16 };

/* Zero to begin; for one thread at a time. Its plans serve from one request to the next. */
typedef struct VtWriter {
    VtPlan *plans[VT_WRITER_PLANS];
    VtUnpacker unpacker;
} VtWriter;

/* `slots` count frames from the start of the request, in increasing order. */
VtStatus vt_writer_write(VtWriter *writer, VtStream *stream, const VtRequest *request, const AVFrame *frame,
                         const size_t *slots, size_t slot_count, const VtInterrupt *interrupt,
                         VtError *error);
void vt_writer_clear(VtWriter *writer);

#endif
