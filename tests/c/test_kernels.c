/* Each SIMD level against scalar, bit for bit, over random pictures, views and outputs of every width up to a
 * few vectors. Planes begin or end at an unmapped page, and outputs lie between guard bytes. The Python tests
 * hold scalar against a float64 model. */
#include <string.h>
#include <sys/mman.h>

#include "check.h"
#include "convert/plan.h"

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

static VtPicture random_picture(int width, int height) {
    static const int depths[] = {8, 8, 8, 8, 10, 12, 16};
    VtPicture picture = {0};
    VtPictureFormat *format = &picture.format;
    format->width = width;
    format->height = height;
    if (random_in(0, 2) == 0)
        format->orientation = (VtOrientation){random_in(0, 1), random_in(0, 1), random_in(0, 1)};
    bool changed_size = random_in(0, 15) == 0;
    format->shown_width = changed_size ? random_in(1, 90) : format->orientation.transposed ? height : width;
    format->shown_height = changed_size ? random_in(1, 90) : format->orientation.transposed ? width : height;
    format->model = random_in(VT_MODEL_GRAY, VT_MODEL_YCGCO);
    format->full_range = random_in(0, 1);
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
                             .color = (VtColor)random_in(0, VT_COLOR_COUNT - 1)};
    static const double scales[] = {1,  255,  4.4,
                                    -2, 1e-6, 1e5}; /* float16 underflows and overflows on the last two */
    for (int c = 0; c < 3; c++) {
        output.scale[c] = scales[random_in(0, 5)];
        output.bias[c] = random_in(-2, 2) * 0.7;
        output.fill[c] = random_in(0, 255) / 255.0;
    }
    return output;
}

static int routes_taken[3], byte_colour_taken;

static void compare_levels(VtSimd level, int number) {
    begin_case(number);
    VtPicture picture = random_picture(1 + number % 300, random_in(1, 80));
    const VtPictureFormat *format = &picture.format;
    bool resize = random_in(0, 1), transposed = random_in(0, 3) == 0;
    VtView view = {.transposed = transposed, .interpolation = random_in(0, VT_INTERPOLATION_COUNT - 1)};
    view.x = random_axis(transposed ? format->shown_height : format->shown_width, resize);
    view.y = random_axis(transposed ? format->shown_width : format->shown_height, resize);
    VtOutputFormat output = random_output();
    VtError error;
    CHECK(vt_view_check(&view, format->shown_width, format->shown_height, &error) == VT_OK);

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
        vt_plan_run(plan, &picture, &(VtTarget){data + offset, (ptrdiff_t)apart});
        for (int i = 0; i < GUARD; i++)
            CHECK(data[offset - 1 - i] == 0xA5 && data[(size_t)offset + 3 * apart + (size_t)i] == 0xA5);
        routes_taken[plan->route]++;
        byte_colour_taken += plan->use_byte_colour;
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

int main(void) {
    for (int c = 0; c < 3; c++)
        arenas[c] = fenced_arena();
    for (VtSimd level = VT_SIMD_SCALAR + 1; level < VT_SIMD_COUNT; level++) {
        if (!vt_simd_supported(level)) {
            printf("kernels: %s SKIPPED, as this processor lacks it\n", vt_simd_name(level));
            continue;
        }
        for (int number = 0; number < CASES; number++)
            compare_levels(level, number);
        CHECK(routes_taken[VT_ROUTE_COPY] && routes_taken[VT_ROUTE_FIXED] && routes_taken[VT_ROUTE_FLOAT] &&
              byte_colour_taken);
        printf("kernels: %s equals scalar in %d cases\n", vt_simd_name(level), CASES);
    }
    return 0;
}
