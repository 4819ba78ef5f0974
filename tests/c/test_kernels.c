/* Each SIMD level against scalar, bit for bit, over random pictures, views and outputs of every width up to a
 * few vectors. Planes begin or end at an unmapped page, and outputs lie between guard bytes. The Python tests
 * compare scalar with a float64 model. */
#include <string.h>
#include <sys/mman.h>

#include "check.h"
#include "convert/planner.h"
#include "convert/recode.h"
#include "convert/run.h"
#include "convert/sink.h"

enum { CASES = 6000, ARENA = 1 << 20, PAGE = 1 << 16, GUARD = 128 };

static uint8_t *arenas[3];

static uint8_t *fenced_arena(void) {
    uint8_t *memory = mmap(NULL, ARENA + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory + PAGE, ARENA, PROT_READ | PROT_WRITE) == 0);
    return memory + PAGE;
}

static void fill_component(VtPicture *picture, int c) {
    const VtPictureFormat *format = &picture->format;
    const VtComponentFormat *component = &format->components[c];
    int width = -(-format->width >> component->log2_x), height = -(-format->height >> component->log2_y);
    ptrdiff_t row = (ptrdiff_t)(width - 1) * component->step_bytes + vt_sample_size(format);
    ptrdiff_t stride = row + (random_in(0, 1) ? 0 : random_in(0, 9));
    uint8_t *data = arenas[c] + (random_in(0, 1) ? 0 : ARENA - (height - 1) * stride - row);
    bool extremes = random_in(0, 1), upside_down = random_in(0, 7) == 0;
    int top = (1 << format->depth_bits) - 1;
    for (ptrdiff_t y = 0; y < height; y++) {
        for (ptrdiff_t x = 0; x < width; x++) {
            int word = (extremes ? top * random_in(0, 1) : random_in(0, top)) << component->shift_bits;
            uint8_t *sample = data + y * stride + x * component->step_bytes;
            sample[format->big_endian] = (uint8_t)word;
            if (format->depth_bits > 8)
                sample[!format->big_endian] = (uint8_t)(word >> 8);
        }
    }
    picture->data[c] = upside_down ? data + (height - 1) * stride : data;
    picture->stride_bytes[c] = upside_down ? -stride : stride;
}

/* Makes a picture of RGB or BGR in three or four bytes, perhaps with alpha. */
static void fill_packed(VtPicture *picture) {
    VtPictureFormat *format = &picture->format;
    int step = random_in(3, 4), has_alpha = step == 4 && random_in(0, 1), backwards = random_in(0, 1);
    ptrdiff_t row = (ptrdiff_t)(format->width - 1) * step + 3 + has_alpha;
    ptrdiff_t stride = (ptrdiff_t)format->width * step + (random_in(0, 1) ? 0 : random_in(0, 9));
    ptrdiff_t size = (format->height - 1) * stride + row;
    uint8_t *data = arenas[0] + (random_in(0, 1) ? 0 : ARENA - size);
    for (ptrdiff_t i = 0; i < size; i++)
        data[i] = (uint8_t)random_in(0, 255);
    format->model = VT_MODEL_RGB;
    format->full_range = true;
    format->depth_bits = 8;
    for (int c = 0; c < 3; c++) {
        format->components[c] = (VtComponentFormat){step};
        picture->data[c] = data + (backwards ? 2 - c : c);
        picture->stride_bytes[c] = stride;
    }
    picture->alpha = has_alpha ? data + 3 : NULL;
    picture->alpha_stride_bytes = stride;
    picture->alpha_step_bytes = step;
}

static VtPicture random_picture(int width, int height) {
    static const int depths[] = {8, 8, 8, 8, 10, 12, 16};
    VtPicture picture = {0};
    VtPictureFormat *format = &picture.format;
    format->width = width;
    format->height = height;
    if (random_in(0, 2) == 0)
        format->orientation = (VtOrientation){random_in(0, 1), random_in(0, 1), random_in(0, 1)};
    bool changed_size = random_in(0, 15) == 0;
    format->display_width = changed_size ? random_in(1, 90) : format->orientation.transposed ? height : width;
    format->display_height = changed_size                     ? random_in(1, 90)
                             : format->orientation.transposed ? width
                                                              : height;
    format->model = random_in(VT_MODEL_GRAY, VT_MODEL_YCGCO);
    format->full_range = random_in(0, 1);
    format->transfer = random_in(VT_TRANSFER_SDR, VT_TRANSFER_HLG);
    format->primaries = random_in(VT_PRIMARIES_BT2020, VT_PRIMARIES_BT709);
    if (random_in(0, 3) == 0) {
        fill_packed(&picture);
        return picture;
    }
    format->depth_bits = depths[random_in(0, 6)];
    format->big_endian = format->depth_bits > 8 && random_in(0, 7) == 0;
    bool subsampled = format->model != VT_MODEL_RGB;
    int log2_x = subsampled ? random_in(0, 9) == 0 ? 2 : random_in(0, 1) : 0,
        log2_y = subsampled && random_in(0, 1);
    int shift = format->depth_bits > 8 && random_in(0, 3) == 0 ? 16 - format->depth_bits : 0;
    for (int c = 0; c < (format->model == VT_MODEL_GRAY ? 1 : 3); c++) {
        int step = vt_sample_size(format) * (random_in(0, 2) ? 1 : random_in(2, 4));
        format->components[c] = (VtComponentFormat){step, shift, c ? log2_x : 0, c ? log2_y : 0};
        fill_component(&picture, c);
    }
    return picture;
}

static VtAxis random_axis(int size, bool resize) {
    VtAxis axis = {.source_reversed = random_in(0, 3) == 0, .kept_reversed = random_in(0, 3) == 0};
    axis.source_size = random_in(0, 1) ? size : random_in(1, size);
    axis.source_start = random_in(0, size - axis.source_size);
    axis.scaled_size = !resize ? axis.source_size : random_in(1, random_in(0, 5) ? 140 : 4);
    axis.kept_size = random_in(0, 3) ? axis.scaled_size : random_in(0, axis.scaled_size);
    axis.kept_start = random_in(0, axis.scaled_size - axis.kept_size);
    axis.output_size = axis.kept_size + (axis.kept_size && random_in(0, 3) ? 0 : random_in(1, 40));
    axis.output_start = random_in(0, axis.output_size - axis.kept_size);
    return axis;
}

static VtOutputFormat random_output(void) {
    VtOutputFormat output = {.dtype = random_in(0, 2) ? (VtDtype)random_in(0, VT_DTYPE_COUNT - 1) : VT_UINT8,
                             .layout = (VtLayout)random_in(0, 1),
                             .color = (VtColor)random_in(0, VT_COLOR_COUNT - 1),
                             .tone_map = random_in(0, 3) == 0};
    static const double scales[] = {1,  255,  4.4,
                                    -2, 1e-6, 1e5}; /* float16 underflows and overflows on the last two */
    for (int c = 0; c < 3; c++) {
        output.scale[c] = scales[random_in(0, 5)];
        output.bias[c] = random_in(-2, 2) * 0.7;
        output.fill[c] = random_in(0, 255) / 255.0;
    }
    return output;
}

static int routes_taken[3], colourings_taken[4], expansions;

static void compare_levels(VtSimd level, int number) {
    begin_case(number);
    /* Whole frames of floats, in rows of whole vectors, have a loop of their own that chance seldom reaches.
     */
    bool is_whole = number % 14 < 2;
    VtPicture picture = random_picture(is_whole ? 16 * random_in(1, 6) : 1 + number % 300, random_in(1, 80));
    const VtPictureFormat *format = &picture.format;
    bool resize = random_in(0, 1), transposed = random_in(0, 3) == 0;
    VtView view = {.transposed = transposed, .interpolation = random_in(0, VT_INTERPOLATION_COUNT - 1)};
    view.x = random_axis(transposed ? format->display_height : format->display_width, resize);
    view.y = random_axis(transposed ? format->display_width : format->display_height, resize);
    VtOutputFormat output = random_output();
    view.twist.is_set = random_in(0, 4) == 0;
    for (int term = 0; term < 12; term++)
        view.twist.rows[term / 4][term % 4] = (float)random_in(-2, 3) / 3;
    if (is_whole) {
        int width = format->display_width, height = format->display_height;
        view = vt_view_whole(width, height, width, height, VT_BILINEAR);
        output.dtype = VT_FLOAT32;
        output.layout = VT_NCHW;
    }
    VtError error;
    CHECK(vt_view_check(&view, format->display_width, format->display_height, &error) == VT_OK);

    size_t plane = (size_t)view.x.output_size * (size_t)view.y.output_size * vt_dtype_size(output.dtype);
    size_t apart = random_in(0, 1) ? plane : (plane + 63) / 64 * 64, size = 3 * apart + (size_t)3 * GUARD;
    int offset = GUARD + (random_in(0, 1) ? 16 * random_in(0, 3) : random_in(0, 63));
    VtBuffer *results[2];
    for (int side = 0; side < 2; side++) {
        VtPlan *plan = NULL;
        CHECK(vt_plan_update(&plan, format, &view, &output, side ? level : VT_SIMD_SCALAR, &error) == VT_OK);
        CHECK(plan->kernels->level == (side ? level : VT_SIMD_SCALAR));
        CHECK((plan->kernels->emit == vt_kernels_scalar.emit) == !side);
        results[side] = vt_buffer_new(size);
        uint8_t *data = memset(vt_buffer_data(results[side]), 0xA5, size);
        VtTarget target = vt_target_in_tensor(&output, view.x.output_size, data + offset, (ptrdiff_t)apart);
        target.streams = number % 2;
        plan->sink.expands &= side || number % 3 == 0; /* Expanding must give what the general kernel does. */
        vt_plan_run(plan, &picture, &target);
        for (int i = 0; i < GUARD; i++)
            CHECK(data[offset - 1 - i] == 0xA5 && data[(size_t)offset + 3 * apart + (size_t)i] == 0xA5);
        routes_taken[plan->route]++;
        colourings_taken[plan->sink.colouring]++;
        expansions += plan->sink.expands && format->components[0].step_bytes > 2;
        vt_plan_free(plan);
    }
    CHECK(memcmp(vt_buffer_data(results[0]), vt_buffer_data(results[1]), size) == 0);

    size_t length = (size_t)random_in(0, (int)size - offset);
    memcpy(vt_buffer_data(results[0]) + offset, arenas[0] + ARENA - length, length);
    vt_kernels(level)->stream_copy(vt_buffer_data(results[1]) + offset, arenas[0] + ARENA - length, length);
    CHECK(memcmp(vt_buffer_data(results[0]), vt_buffer_data(results[1]), size) == 0);
    vt_buffer_release(results[0]);
    vt_buffer_release(results[1]);
}

/* Lays out a frame of one of the writable kinds, with gaps between its rows. Returns its size. */
static size_t lay_out(VtPicture *to, uint8_t *data, int kind, bool backwards) {
    VtPictureFormat *format = &to->format;
    int item = vt_sample_size(format), sharing = kind == 0 ? 3 : kind == 1 ? 2 : 1;
    size_t size = GUARD;
    for (int c = 0; c < (kind == 3 ? 1 : 3); c++) {
        VtComponentFormat *component = &format->components[c];
        int place = c + sharing - 3, rows = -(-format->height >> component->log2_y);
        component->step_bytes = kind == 0   ? 3 * item + (to->alpha_step_bytes == 4)
                                : place < 0 ? item
                                            : sharing * item;
        to->stride_bytes[c] = (ptrdiff_t)-(-format->width >> component->log2_x) * component->step_bytes +
                              (kind == 2 ? c : kind);
        to->data[c] =
            data + size + (place < 0 ? 0 : (ptrdiff_t)item * (backwards ? sharing - 1 - place : place));
        if (place < 0 || place == sharing - 1)
            size += (size_t)(rows * to->stride_bytes[c]) + GUARD;
    }
    to->alpha = to->alpha_step_bytes ? data + GUARD + 3 : NULL;
    to->alpha_stride_bytes = to->stride_bytes[0];
    return size;
}

static void compare_recodings(VtSimd level, int number) {
    static uint8_t results[2][ARENA];
    begin_case(CASES + number);
    VtPicture from = random_picture(1 + number % 300, random_in(1, 40)), to = {0};
    VtPictureFormat *format = &to.format;
    bool resize = random_in(0, 2) == 0, backwards = random_in(0, 1);
    int kind = random_in(0, 3); /* packed RGB, pairs of chroma, planes, grey */
    format->width = resize ? random_in(1, 140) : from.format.display_width;
    format->height = resize ? random_in(1, 40) : from.format.display_height;
    bool keeps_colour = random_in(0, 1) && from.format.model > VT_MODEL_RGB;
    format->model = kind == 0      ? VT_MODEL_RGB
                    : keeps_colour ? from.format.model
                                   : random_in(VT_MODEL_BT601, VT_MODEL_YCGCO);
    format->full_range = kind == 0 || (keeps_colour ? from.format.full_range : random_in(0, 1));
    format->depth_bits = random_in(0, 1) ? 8 : kind == 0 ? 16 : 10;
    to.alpha_step_bytes = kind == 0 && format->depth_bits == 8 && random_in(0, 1) ? 4 : 0;
    int log2_x = kind && random_in(0, 3), log2_y = kind && random_in(0, 1);
    for (int c = 0; c < 3; c++)
        format->components[c] = (VtComponentFormat){0, kind == 1 && format->depth_bits == 10 ? 6 : 0,
                                                    c ? log2_x : 0, c ? log2_y : 0};
    VtInterpolation interpolation = (VtInterpolation)random_in(0, VT_INTERPOLATION_COUNT - 1);
    size_t size = 0;
    for (int side = 0; side < 2; side++) {
        VtPlan *plans[VT_MAX_PASSES] = {0};
        VtError error;
        size = lay_out(&to, results[side], kind, backwards);
        memset(results[side], 0xA5, size);
        CHECK(vt_recode(plans, &from, &to, interpolation, side ? level : VT_SIMD_SCALAR, &error) == VT_OK);
        for (size_t i = 0; i < GUARD; i++)
            CHECK(results[side][i] == 0xA5 && results[side][size - 1 - i] == 0xA5);
        for (int i = 0; i < VT_MAX_PASSES; i++)
            vt_plan_free(plans[i]);
    }
    CHECK(memcmp(results[0], results[1], size) == 0);
}

int main(void) {
    for (int c = 0; c < 3; c++)
        arenas[c] = fenced_arena();
    for (VtSimd level = VT_SIMD_SCALAR + 1; level < VT_SIMD_COUNT; level++) {
        if (!vt_simd_supported(level)) {
            printf("kernels: %s SKIPPED, as this processor lacks it\n", vt_simd_name(level));
            continue;
        }
        for (int number = 0; number < CASES; number++) {
            compare_levels(level, number);
            compare_recodings(level, number);
        }
        CHECK(routes_taken[VT_ROUTE_COPY] && routes_taken[VT_ROUTE_FIXED] && routes_taken[VT_ROUTE_FLOAT]);
        CHECK(expansions > 100);
        for (int i = 0; i < 4; i++)
            CHECK(colourings_taken[i]);
        printf("kernels: %s equals scalar in %d cases\n", vt_simd_name(level), CASES);
    }
    return 0;
}
