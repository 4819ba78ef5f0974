/* Puts images into a batch's memory, converted once per view and copied for repeats; or into another image.
 */
#ifndef VT_FRAMES_CONVERTER_H
#define VT_FRAMES_CONVERTER_H

#include "convert/recode.h"
#include "frames/image.h"
#include "gpu/launcher.h"

/* `clip_count` clips of `frames_per_clip` frames, written C-contiguously to `data`, which need not be
 * aligned. */
typedef struct VtBatch {
    size_t clip_count, frames_per_clip;
    const VtView *views; /* one for all, or one for each clip or frame; all of one output size */
    size_t view_count;
    VtOutputFormat format;
    uint8_t *data;
    bool data_is_fresh; /* its pages were never touched, which changes how they are best written */
    VtQueue queue;      /* on whose GPU `data` lies */
} VtBatch;

/* Clips that overlap in time take turns, each with its own view. */
enum { VT_CONVERTER_PLANS = 16 };

/* Zero to begin. */
struct VtConverter {
    VtPlan *plans[VT_CONVERTER_PLANS];
    VtUnpacker unpacker;
    VtLauncher *launcher;
    int64_t frames_converted;
};

/* Checks a batch that is to be filled from pictures of this shown size. */
VtStatus vt_batch_check(const VtBatch *batch, int display_width, int display_height, VtError *error);

/* `slots` count frames from the start of the batch, in increasing order. For a batch on a GPU they only
 * become jobs of `launcher`. */
VtStatus vt_converter_write_slots(VtConverter *converter, VtLauncher *launcher, const VtImage *image,
                                  const VtBatch *batch, const size_t *slots, size_t slot_count,
                                  const VtInterrupt *interrupt, VtError *error);
void vt_converter_clear(VtConverter *converter);

/* One image for each of the batch's slots. */
VtStatus vt_converter_write(VtConverter *converter, const VtImage *images, const VtBatch *batch,
                            const VtInterrupt *interrupt, VtError *error);
/* Fills `to`, whose description is resolved, and which lies on the queue's GPU if it has one. */
VtStatus vt_converter_convert(VtConverter *converter, const VtImage *from, const VtImage *to, VtQueue queue,
                              VtInterpolation interpolation, int rotate_degrees, VtError *error);

#endif
