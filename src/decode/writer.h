/* Puts frames into a batch's memory: converted once per view, and copied for repeats. */
#ifndef VT_DECODE_WRITER_H
#define VT_DECODE_WRITER_H

#include "convert/plan.h"
#include "decode/frame.h"

/* Clips that overlap in time take turns, each with its own view. */
enum { VT_WRITER_PLANS = 16 };

/* Zero to begin. */
struct VtWriter {
    VtPlan *plans[VT_WRITER_PLANS];
    VtUnpacker unpacker;
    int64_t frames_converted;
};

/* Checks a batch that is to be filled from pictures of this shown size. */
VtStatus vt_batch_check(const VtBatch *batch, int shown_width, int shown_height, VtError *error);

/* `slots` count frames from the start of the batch, in increasing order. */
VtStatus vt_writer_write(VtWriter *writer, const VtRawFrame *frame, const VtBatch *batch, const size_t *slots,
                         size_t slot_count, const VtInterrupt *interrupt, VtError *error);
void vt_writer_clear(VtWriter *writer);

#endif
