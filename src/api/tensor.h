/* From the C API's options and tensors to the core's batches. */
#ifndef VT_API_TENSOR_H
#define VT_API_TENSOR_H

#include "frames/converter.h"

/* Checks the options and fills in their defaults. Once VtOptions grows, this must accept its earlier
 * sizes. */
VtStatus vt_options_read(VtOptions *options, const VtOptions *given, VtError *error);
VtStatus vt_options_view(VtView *view, const VtOptions *options, int width, int height, VtError *error);

/* Describes one clip of `count` frames, with one view for all of them or one for each. */
VtStatus vt_batch_in_memory(VtBatch *batch, const VtOptions *options, const VtView *views, size_t view_count,
                            size_t count, void *data, size_t bytes, VtError *error);
/* Checks a tensor against what the options give, and finds its memory. */
VtStatus vt_dltensor_memory(const VtDLTensor *tensor, const VtOptions *options, const VtView *view,
                            size_t count, void **data, size_t *bytes, VtError *error);
VtStatus vt_dltensor_image(VtImage *image, const VtDLTensor *tensor, VtLayout layout, VtColor color,
                           VtError *error);

/* The API's `error` may be NULL, but the core's may not. The replacement lives as long as the enclosing
 * block. */
#define VT_SOME_ERROR(error) ((error) ? (error) : &(VtError){0})

#endif
