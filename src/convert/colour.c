#include "convert/colour.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

/* Rows R, G, B and luma, each 0 to 1, from the three codes; the fourth column is the constant. */
typedef struct Affine {
    double rows[4][4];
} Affine;

enum { LUMA_ROW = 3 };

static Affine from_luma_weights(double red, double blue) {
    double green = 1 - red - blue;
    return (Affine){{{1, 0, 2 * (1 - red)},
                     {1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green},
                     {1, 2 * (1 - blue), 0},
                     {1, 0, 0}}};
}

static Affine from_signals(VtColorModel model) {
    switch (model) {
    case VT_MODEL_GRAY: return (Affine){{{1}, {1}, {1}, {1}}};
    case VT_MODEL_RGB: return (Affine){{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0.299, 0.587, 0.114}}};
    case VT_MODEL_YCGCO: return (Affine){{{1, -1, 1}, {1, 1, 0}, {1, -1, -1}, {1, 0, 0}}};
    case VT_MODEL_BT709: return from_luma_weights(0.2126, 0.0722);
    case VT_MODEL_BT2020: return from_luma_weights(0.2627, 0.0593);
    case VT_MODEL_FCC: return from_luma_weights(0.30, 0.11);
    case VT_MODEL_SMPTE240: return from_luma_weights(0.212, 0.087);
    default: return from_luma_weights(0.299, 0.114);
    }
}

static Affine from_codes(const VtPictureFormat *source) {
    Affine affine = from_signals((VtColorModel)source->model);
    double level = 1 << (source->depth_bits - 8);
    for (int input = 0; input < 3; input++) {
        bool chroma = input > 0 && source->model != VT_MODEL_RGB;
        double zero = level * (chroma ? 128 : source->full_range ? 0 : 16);
        double span = source->full_range ? 256 * level - 1 : level * (chroma ? 224 : 219);
        for (int row = 0; row < 4; row++) {
            affine.rows[row][input] /= span;
            affine.rows[row][3] -= affine.rows[row][input] * zero;
        }
    }
    return affine;
}

static void set_channel(VtColourMap *map, const VtOutputFormat *output, int channel, const double row[4],
                        double unit) {
    double scale = output->scale[channel], bias = output->bias[channel];
    if (output->dtype == VT_UINT8 || output->dtype == VT_UINT16) {
        scale = output->dtype == VT_UINT8 ? UINT8_MAX : UINT16_MAX;
        bias = 0;
    }
    for (int input = 0; input < 3; input++)
        map->matrix[channel][input] = (float)(row[input] * scale / unit);
    map->offset[channel] = (float)(row[3] * scale + bias);
    map->low[channel] = (float)VT_MIN(bias, scale + bias);
    map->high[channel] = (float)VT_MAX(bias, scale + bias);
}

VtColourMap vt_colour_map(const VtPictureFormat *source, const VtOutputFormat *output, double unit) {
    Affine affine = from_codes(source);
    VtColourMap map = {0};
    for (int channel = 0; channel < vt_color_channels(output->color); channel++) {
        int row = output->color == VT_GRAY ? LUMA_ROW : output->color == VT_BGR ? 2 - channel : channel;
        set_channel(&map, output, channel, affine.rows[row], unit);
    }
    return map;
}

VtColourMap vt_colour_fill(const VtOutputFormat *output) {
    VtColourMap map = {0};
    for (int channel = 0; channel < vt_color_channels(output->color); channel++)
        set_channel(&map, output, channel, (double[4]){0, 0, 0, output->fill[channel]}, 1);
    return map;
}

bool vt_colour_byte_map(VtByteColourMap *map, const VtPictureFormat *source, const VtOutputFormat *output) {
    if (source->depth_bits != 8 || output->dtype != VT_UINT8 || output->color == VT_GRAY ||
        source->model == VT_MODEL_GRAY || source->model == VT_MODEL_RGB || source->model == VT_MODEL_YCGCO)
        return false;
    Affine affine = from_codes(source);
    double luma = 255 * affine.rows[LUMA_ROW][0], chroma_unit = 255 << 13;
    *map = (VtByteColourMap){
        .luma = (int16_t)lrint(luma * (1 << 14)),
        .bias = (int16_t)lrint(64 * (255 * affine.rows[LUMA_ROW][3] + 0.5)),
        .red_v = (int16_t)lrint(affine.rows[0][2] * chroma_unit),
        .green_u = (int16_t)lrint(affine.rows[1][1] * chroma_unit),
        .green_v = (int16_t)lrint(affine.rows[1][2] * chroma_unit),
        .blue_u = (int16_t)lrint(affine.rows[2][1] * chroma_unit),
    };
    return true;
}

int vt_colour_inputs(const VtPictureFormat *source, const VtOutputFormat *output) {
    bool luma_only = output->color == VT_GRAY && source->model != VT_MODEL_RGB;
    return source->model == VT_MODEL_GRAY || luma_only ? 1 : 3;
}
