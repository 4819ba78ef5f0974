/* Converts images into a batch's memory, or into another image. A frame that is repeated with the same view
 * is converted once and then copied. */
#ifndef VT_FRAMES_CONVERTER_H
#define VT_FRAMES_CONVERTER_H

#include "convert/recode.h"
#include "frames/image.h"
#include "gpu/launcher.h"

/* A batch is `clip_count` clips of `frames_per_clip` frames. It is written C-contiguously to `data`, which
 * need not be aligned. Each place for a frame is called a slot. */
typedef struct VtBatch {
    size_t clip_count, frames_per_clip;
    /* There is one view for the batch, or one for each clip or frame. All have the same output size. */
    const VtView *views;
    size_t view_count;
    VtOutputFormat format;
    uint8_t *data;
    bool data_is_fresh; /* Its pages have never been touched, which changes how they are best written. */
    VtQueue queue;      /* This names the GPU that `data` is on, if any. */
} VtBatch;

/* Clips that overlap in time are written alternately, each with its own view, so several plans are kept. */
enum { VT_CONVERTER_PLANS = 16 };

/* A zeroed converter is ready for use, by one thread at a time. */
struct VtConverter {
    VtPlan *plans[VT_CONVERTER_PLANS];
    VtUnpacker unpacker;
    VtLauncher *launcher;
    int64_t frames_converted;
};

/* Checks a batch that is to be filled from pictures of this display size. */
VtStatus vt_batch_check(const VtBatch *batch, int display_width, int display_height, VtError *error);

/* Writes one image to several slots, which must be in increasing order. For a batch on a GPU, this only adds
 * jobs to `launcher`. */
VtStatus vt_converter_write_slots(VtConverter *converter, VtLauncher *launcher, const VtImage *image,
                                  const VtBatch *batch, const size_t *slots, size_t slot_count,
                                  const VtInterrupt *interrupt, VtError *error);
void vt_converter_clear(VtConverter *converter);

/* Writes one image to this place in every clip of the batch, through the converter's own launcher. */
VtStatus vt_converter_write_to_clips(VtConverter *converter, const VtImage *image, const VtBatch *batch,
                                     size_t place, const VtInterrupt *interrupt, VtError *error);
/* `images` has the frames of one clip. Each clip of the batch shows them, through its own view. */
VtStatus vt_converter_write(VtConverter *converter, const VtImage *images, const VtBatch *batch,
                            const VtInterrupt *interrupt, VtError *error);
/* Fills `to`, whose description must be resolved. If the queue has a GPU, `to` must be on it. */
VtStatus vt_converter_convert(VtConverter *converter, const VtImage *from, const VtImage *to, VtQueue queue,
                              VtInterpolation interpolation, int rotate_degrees, VtError *error);

#endif
