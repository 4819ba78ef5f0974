/* Every geometric step is linear. So each output pixel's filter is followed back through all the steps, and
 * its weights are summed on the stored samples that it lands on. The steps are the averaging of a subsampled
 * output, the resize, the crop, the scaling of a frame that changed size, the display's mirroring, and the
 * repetition of chroma. */
#include "convert/taps.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/util.h"

enum { LANCZOS_LOBES = 3 };

/* The filter of torch's and Pillow's antialiased resize, for one output pixel along one axis. */
typedef struct Filter {
    VtInterpolation interpolation;
    int first, count;
    double centre, inverse_width, inverse_sum;
} Filter;

static double sinc(double x) { return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x); }

static int kernel_radius(VtInterpolation interpolation) {
    return interpolation == VT_LANCZOS ? LANCZOS_LOBES : interpolation == VT_BICUBIC ? 2 : 1;
}

static double kernel_at(VtInterpolation interpolation, double x) {
    x = fabs(x);
    if (interpolation == VT_BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (interpolation == VT_LANCZOS)
        return x < LANCZOS_LOBES ? sinc(x) * sinc(x / LANCZOS_LOBES) : 0;
    /* This is Keys' cubic with a = -0.5. */
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

static double filter_weight(const Filter *filter, int tap) {
    if (filter->count == 1)
        return 1;
    double distance = (filter->first + tap + 0.5 - filter->centre) * filter->inverse_width;
    return kernel_at(filter->interpolation, distance) * filter->inverse_sum;
}

static Filter filter_for(VtInterpolation interpolation, int in_size, int out_size, int position) {
    if (in_size == out_size)
        return (Filter){.first = position, .count = 1};
    if (interpolation == VT_NEAREST) {
        /* torch computes this in single precision, which decides which way ties fall. */
        float ratio = (float)in_size / (float)out_size;
        int nearest = (int)floorf((float)((position + 0.5) * ratio));
        return (Filter){.first = VT_MIN(nearest, in_size - 1), .count = 1};
    }
    double ratio = (double)in_size / out_size;
    double width = VT_MAX(ratio, 1);
    double reach = width * kernel_radius(interpolation);
    Filter filter = {interpolation, .centre = (position + 0.5) * ratio, .inverse_width = 1 / width,
                     .inverse_sum = 1};
    filter.first = VT_MAX((int)(filter.centre - reach + 0.5), 0);
    filter.count = VT_MIN((int)(filter.centre + reach + 0.5), in_size) - filter.first;
    double sum = 0;
    for (int tap = 0; tap < filter.count; tap++)
        sum += filter_weight(&filter, tap);
    filter.inverse_sum = 1 / sum;
    return filter;
}

static int span_position(int start, int size, bool reversed, int position) {
    return start + (reversed ? size - 1 - position : position);
}

/* Says where the taps of one output pixel land. `sums` is indexed by sample, and may be NULL if only the
 * range is wanted. */
typedef struct Landing {
    int low, high;
    double *sums;
} Landing;

static void follow_part(Landing *landing, const VtAxisMap *map, VtInterpolation interpolation,
                        int log2_subsampling, int pixel, double share) {
    const VtAxis *axis = &map->axis;
    int scaled = span_position(axis->kept_start, axis->kept_size, axis->kept_reversed, pixel);
    Filter outer = filter_for(interpolation, axis->source_size, axis->scaled_size, scaled);
    /* The mapping is monotonic, so the two end taps give the range. */
    int step = landing->sums ? 1 : VT_MAX(outer.count - 1, 1);
    for (int i = 0; i < outer.count; i += step) {
        int displayed =
            span_position(axis->source_start, axis->source_size, axis->source_reversed, outer.first + i);
        Filter inner = filter_for(VT_BILINEAR, map->stored_size, map->display_size, displayed);
        double weight = share * filter_weight(&outer, i);
        for (int j = 0; j < inner.count; j++) {
            int sample =
                span_position(0, map->stored_size, map->mirrored, inner.first + j) >> log2_subsampling;
            landing->low = VT_MIN(landing->low, sample);
            landing->high = VT_MAX(landing->high, sample);
            if (landing->sums)
                landing->sums[sample] += weight * filter_weight(&inner, j);
        }
    }
}

static void follow_pixel(Landing *landing, const VtAxisMap *map, VtInterpolation interpolation,
                         int log2_subsampling, int pixel) {
    int first = pixel << map->log2_output, count = VT_MIN(1 << map->log2_output, map->axis.kept_size - first);
    landing->low = INT_MAX;
    landing->high = -1;
    for (int i = 0; i < count; i++)
        follow_part(landing, map, interpolation, log2_subsampling, first + i, 1.0 / count);
}

/* Rounding the running total, not each weight, keeps the errors from adding up. */
static void store_weights(VtTaps *taps, int pixel, double *sums) {
    size_t row = (size_t)pixel * (size_t)taps->stride;
    double total = 0;
    long stored = 0;
    for (int tap = 0; tap < taps->length[pixel]; tap++) {
        total += sums[tap];
        long rounded = lrint(total * (1 << VT_WEIGHT_BITS));
        taps->weights[row + tap] = (float)sums[tap];
        taps->fixed[row + tap] = (int16_t)(rounded - stored);
        stored = rounded;
        sums[tap] = 0;
    }
}

bool vt_taps_build(VtTaps *taps, const VtAxisMap *map, VtInterpolation interpolation, int log2_subsampling,
                   VtTapAlignment alignment) {
    int size = vt_subsampled(map->axis.kept_size, map->log2_output);
    *taps = (VtTaps){.size = size, .span_start = INT_MAX};
    taps->first = vt_array_new((size_t)size, sizeof *taps->first);
    taps->length = vt_array_new((size_t)size, sizeof *taps->length);
    if (!taps->first || !taps->length)
        return false;

    Landing landing = {0};
    int span_end = 0;
    for (int pixel = 0; pixel < size; pixel++) {
        follow_pixel(&landing, map, interpolation, log2_subsampling, pixel);
        taps->first[pixel] = landing.low;
        taps->length[pixel] = landing.high - landing.low + 1;
        taps->span_start = VT_MIN(taps->span_start, landing.low);
        span_end = VT_MAX(span_end, landing.high + 1);
    }
    taps->span_size = span_end - taps->span_start;
    for (int pixel = 0; pixel < size; pixel++) {
        taps->first[pixel] -= taps->span_start;
        int odd = alignment == VT_TAPS_PAIRED ? taps->first[pixel] & 1 : 0;
        taps->first[pixel] -= odd;
        taps->length[pixel] += odd;
        taps->stride = VT_MAX(taps->stride, (taps->length[pixel] + 1) & ~1);
    }

    taps->weights = vt_array_new((size_t)size * (size_t)taps->stride, sizeof *taps->weights);
    taps->fixed = vt_array_new((size_t)size * (size_t)taps->stride, sizeof *taps->fixed);
    landing.sums = vt_array_new((size_t)span_end, sizeof *landing.sums);
    bool built = taps->weights && taps->fixed && landing.sums;
    for (int pixel = 0; built && pixel < size; pixel++) {
        follow_pixel(&landing, map, interpolation, log2_subsampling, pixel);
        store_weights(taps, pixel, landing.sums + taps->span_start + taps->first[pixel]);
    }
    free(landing.sums);
    return built;
}

void vt_taps_free(VtTaps *taps) {
    free(taps->first);
    free(taps->length);
    free(taps->weights);
    free(taps->fixed);
    memset(taps, 0, sizeof *taps);
}

bool vt_axis_is_copy(const VtAxisMap *map, int *first, int *direction) {
    const VtAxis *axis = &map->axis;
    int scaled = span_position(axis->kept_start, axis->kept_size, axis->kept_reversed, 0);
    int displayed = span_position(axis->source_start, axis->source_size, axis->source_reversed, scaled);
    *first = span_position(0, map->stored_size, map->mirrored, displayed);
    *direction = (!!axis->kept_reversed + !!axis->source_reversed + map->mirrored) % 2 ? -1 : 1;
    return axis->source_size == axis->scaled_size && map->stored_size == map->display_size;
}
