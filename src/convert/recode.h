/* Note: from frame to frame.
 *
 * A frame's planes are filled by the same plans as a tensor, in up to two passes. The first writes RGB or
 * luma, and the second writes alpha or chroma. A pixel is defined as it is for a tensor, with chroma repeated
 * and then resized, but it is not clipped as RGB on the way. A subsampled output takes the mean of the pixels
 * that share a sample, so chroma that is only repacked stays exactly as it was. */
#ifndef VT_CONVERT_RECODE_H
#define VT_CONVERT_RECODE_H

#include "convert/plan.h"

enum { VT_MAX_PASSES = 2 };

typedef struct VtRecodePass {
    VtPicture source;
    VtView view;
    VtCoding coding;
    VtTarget target;
    bool is_alpha;
} VtRecodePass;

/* Returns how many passes fill `to`, whose pixels must be writable. A grey `to` has only its first component,
 * but must have a colour model, for the weights of its luma. Only packed 8-bit RGB may have alpha, as its
 * last byte. */
int vt_recoding_passes(VtRecodePass passes[VT_MAX_PASSES], const VtPicture *from, const VtPicture *to,
                       VtInterpolation interpolation);

/* `plans` must be NULL at first, and are reused from one call to the next. */
VtStatus vt_recode(VtPlan *plans[VT_MAX_PASSES], const VtPicture *from, const VtPicture *to,
                   VtInterpolation interpolation, VtSimd level, VtError *error);

#endif
