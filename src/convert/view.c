#include "convert/view.h"

#include "base/error.h"

static bool span_fits(int64_t start, int64_t size, int64_t whole) {
    return start >= 0 && size >= 0 && start + size <= whole;
}

static bool axis_fits(const VtAxis *axis, int display_size) {
    return axis->source_size > 0 && axis->scaled_size > 0 && axis->output_size > 0 &&
           span_fits(axis->source_start, axis->source_size, display_size) &&
           span_fits(axis->kept_start, axis->kept_size, axis->scaled_size) &&
           span_fits(axis->output_start, axis->kept_size, axis->output_size);
}

static VtAxis whole_axis(int size, int new_size) {
    return (VtAxis){
        .source_size = size, .scaled_size = new_size, .kept_size = new_size, .output_size = new_size};
}

VtView vt_view_whole(int width, int height, int new_width, int new_height, VtInterpolation interpolation) {
    return (VtView){.x = whole_axis(width, new_width),
                    .y = whole_axis(height, new_height),
                    .interpolation = (int32_t)interpolation};
}

VtStatus vt_view_check(const VtView *view, int display_width, int display_height, VtError *error) {
    if (axis_fits(&view->x, view->transposed ? display_height : display_width) &&
        axis_fits(&view->y, view->transposed ? display_width : display_height) && view->interpolation >= 0 &&
        view->interpolation < VT_INTERPOLATION_COUNT)
        return VT_OK;
    return vt_fail(error, VT_ERROR_ARGUMENT, "the view does not fit a picture of %dx%d", display_width,
                   display_height);
}
