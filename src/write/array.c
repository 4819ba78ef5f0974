#include "write/array.h"

#include <float.h>

#include "base/tensor_types.h"
#include "base/util.h"

/* Values have another range if more than a hundredth of them lie further outside than a quarter of its span.
 */
enum { OUTLIER_SHARE = 100, MARGIN_SHARE = 4 };
enum { ROWS, PIXELS, CHANNELS };

static bool holds_floats(const VtArray *array) {
    return array->dtype != VT_UINT8 && array->dtype != VT_UINT16;
}

static VtDescription description_at(const VtArray *array, int item_bytes) {
    return vt_description_untagged(vt_pixel_format_of_array(array->channels, item_bytes, array->color),
                                   array->width, array->height);
}

VtDescription vt_array_description(const VtArray *array) {
    return description_at(array, array->dtype == VT_UINT8 ? 1 : 2);
}

/* ---- Lines: whole rows if the channels are interleaved, and otherwise the rows of each channel ---- */

typedef struct Lines {
    bool is_interleaved;
    ptrdiff_t count, length, step;
} Lines;

static Lines lines_of(const VtArray *array) {
    if (array->channels > 1 && array->strides[PIXELS] == array->channels * array->strides[CHANNELS])
        return (Lines){true, array->height, (ptrdiff_t)array->width * array->channels,
                       array->strides[CHANNELS]};
    return (Lines){false, (ptrdiff_t)array->height * array->channels, array->width, array->strides[PIXELS]};
}

static inline float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float load_value(const uint8_t *data, VtDtype dtype) {
    enum {
        HALF_SIGN = 0x8000,
        HALF_EXPONENT = 0x7C00,
        FLOAT_EXPONENT = 0x7F800000,
        EXTRA_MANTISSA_BITS = 13
    };
    uint32_t bits = 0;
    if (dtype == VT_FLOAT32) {
        memcpy(&bits, data, sizeof bits);
        return float_of_bits(bits);
    }
    uint16_t half;
    memcpy(&half, data, sizeof half);
    if (dtype == VT_BFLOAT16)
        return float_of_bits((uint32_t)half << 16);
    bits = (uint32_t)(half & HALF_SIGN) << 16 | (uint32_t)(half & ~HALF_SIGN) << EXTRA_MANTISSA_BITS;
    bits |= (half & HALF_EXPONENT) == HALF_EXPONENT ? FLOAT_EXPONENT : 0;
    return float_of_bits(bits) * 0x1p112F; /* This is the difference between the exponents' biases. */
}

/* Given constant arguments, the compiler vectorises this. */
static inline void load_values(float *out, const uint8_t *in, ptrdiff_t length, ptrdiff_t step,
                               VtDtype dtype) {
    for (ptrdiff_t x = 0; x < length; x++)
        out[x] = load_value(in + x * step, dtype);
}

static const float *load_line(VtRounder *rounder, const VtArray *array, Lines lines, ptrdiff_t nth) {
    const uint8_t *in = array->data + nth % array->height * array->strides[ROWS] +
                        nth / array->height * array->strides[CHANNELS];
    bool is_dense = lines.step == (ptrdiff_t)vt_dtype_size(array->dtype);
    if (is_dense && array->dtype == VT_FLOAT32 && (uintptr_t)in % _Alignof(float) == 0)
        return (const float *)(const void *)in;
    if (is_dense && array->dtype == VT_FLOAT16)
        load_values(rounder->line, in, lines.length, sizeof(uint16_t), VT_FLOAT16);
    else if (is_dense && array->dtype == VT_BFLOAT16)
        load_values(rounder->line, in, lines.length, sizeof(uint16_t), VT_BFLOAT16);
    else
        load_values(rounder->line, in, lines.length, lines.step, array->dtype);
    return rounder->line;
}

static VtStatus reserve_line(VtRounder *rounder, Lines lines, VtError *error) {
    float *line =
        vt_array_reserve(rounder->line, &rounder->line_capacity, (size_t)lines.length, sizeof *line);
    rounder->line = line ? line : rounder->line;
    return line ? VT_OK : vt_fail_memory(error);
}

/* ---- Checking ---- */

/* NaN is outside any range. */
static int count_outside(const float *values, ptrdiff_t length, VtValueRange range) {
    int inside = 0;
    for (ptrdiff_t x = 0; x < length; x++)
        inside += (values[x] >= range.low) & (values[x] <= range.high);
    return (int)length - inside;
}

static VtValueRange range_of(VtRounder *rounder, const VtArray *array, Lines lines) {
    VtValueRange found = {INFINITY, -INFINITY};
    for (ptrdiff_t nth = 0; nth < lines.count; nth++) {
        const float *values = load_line(rounder, array, lines, nth);
        for (ptrdiff_t x = 0; x < lines.length; x++)
            found = (VtValueRange){VT_MIN(found.low, values[x]), VT_MAX(found.high, values[x])};
    }
    return found;
}

VtStatus vt_array_check(VtRounder *rounder, const VtArray *array, VtValueRange range, VtValueCheck *check,
                        VtError *error) {
    *check = (VtValueCheck){.is_finite = true, .fits = true};
    if (!holds_floats(array))
        return VT_OK;
    Lines lines = lines_of(array);
    VT_TRY(reserve_line(rounder, lines, error));
    float margin = (range.high - range.low) / MARGIN_SHARE;
    int64_t outliers = 0;
    for (ptrdiff_t nth = 0; nth < lines.count && check->is_finite; nth++) {
        const float *values = load_line(rounder, array, lines, nth);
        int count =
            count_outside(values, lines.length, (VtValueRange){range.low - margin, range.high + margin});
        check->is_finite = !count || !count_outside(values, lines.length, (VtValueRange){-FLT_MAX, FLT_MAX});
        outliers += count;
    }
    check->fits = check->is_finite && outliers * OUTLIER_SHARE <= lines.count * lines.length;
    if (check->is_finite && !check->fits)
        check->found = range_of(rounder, array, lines);
    return VT_OK;
}

/* ---- Rounding ---- */

static inline void round_line(uint8_t *restrict out, const float *restrict values, ptrdiff_t length,
                              VtValueRange range, int item_bytes) {
    const float top = item_bytes == 1 ? UINT8_MAX : UINT16_MAX, scale = top / (range.high - range.low);
    for (ptrdiff_t x = 0; x < length; x++) {
        float level = (values[x] - range.low) * scale + 0.5F;
        level = level > 0 ? level : 0;
        uint16_t code = (uint16_t)(int32_t)(level < top ? level : top);
        if (item_bytes == 1)
            out[x] = (uint8_t)code;
        else
            memcpy(out + 2 * x, &code, sizeof code);
    }
}

static VtStatus round_floats(VtRounder *rounder, const VtArray *array, VtValueRange range, int item_bytes,
                             VtImage *image, VtError *error) {
    Lines lines = lines_of(array);
    VT_TRY(reserve_line(rounder, lines, error));
    ptrdiff_t stride = lines.length * item_bytes;
    uint8_t *out =
        vt_array_reserve(rounder->rounded, &rounder->rounded_capacity, (size_t)(stride * lines.count), 1);
    if (!out)
        return vt_fail_memory(error);
    rounder->rounded = out;
    for (ptrdiff_t nth = 0; nth < lines.count; nth++) {
        const float *values = load_line(rounder, array, lines, nth);
        if (item_bytes == 1)
            round_line(out + nth * stride, values, lines.length, range, 1);
        else
            round_line(out + nth * stride, values, lines.length, range, 2);
    }
    *image = (VtImage){description_at(array, item_bytes), {out}, {{stride}}};
    image->strides[0][PIXELS] = (ptrdiff_t)item_bytes * (lines.is_interleaved ? array->channels : 1);
    image->strides[0][CHANNELS] = lines.is_interleaved ? item_bytes : stride * array->height;
    return VT_OK;
}

VtStatus vt_array_to_image(VtRounder *rounder, const VtArray *array, VtValueRange range, int item_bytes,
                           VtImage *image, VtError *error) {
    if (holds_floats(array)) {
        VT_TRY(round_floats(rounder, array, range, item_bytes, image, error));
    } else {
        *image = (VtImage){vt_array_description(array), {(uint8_t *)array->data}};
        memcpy(image->strides[0], array->strides, sizeof array->strides);
    }
    return vt_image_complete(image, error);
}

void vt_rounder_clear(VtRounder *rounder) {
    free(rounder->line);
    free(rounder->rounded);
}
