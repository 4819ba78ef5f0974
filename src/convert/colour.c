#include "convert/colour.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

/* The rows give R, G, B and luma, each from 0 to 1, from the three codes. The fourth column is the constant
 * term. */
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

/* A signal's code is zero + signal * span. */
typedef struct Range {
    double zero, span;
} Range;

static Range range_of(int model, bool full, int depth_bits, int signal) {
    double level = 1 << (depth_bits - 8);
    bool chroma = signal > 0 && model != VT_MODEL_RGB;
    /* These are the codes at 8 bits. */
    enum { BLACK = 16, LUMA_SPAN = 219, NEUTRAL_CHROMA = 128, CHROMA_SPAN = 224, CODES = 256 };
    int zero = full ? 0 : BLACK;
    return (Range){.zero = level * (chroma ? NEUTRAL_CHROMA : zero),
                   .span = full ? CODES * level - 1 : level * (chroma ? CHROMA_SPAN : LUMA_SPAN)};
}

static Affine from_codes(const VtPictureFormat *source) {
    Affine affine = from_signals((VtColorModel)source->model);
    for (int input = 0; input < 3; input++) {
        Range range = range_of(source->model, source->full_range, source->depth_bits, input);
        for (int row = 0; row < 4; row++) {
            affine.rows[row][input] /= range.span;
            affine.rows[row][3] -= affine.rows[row][input] * range.zero;
        }
    }
    return affine;
}

/* Returns the weight of R, G or B in one of a model's signals, which is an entry of the inverse matrix. */
static double weight_in_signal(VtColorModel model, int signal, int primary) {
    Affine to_rgb = from_signals(model);
    double cofactors[3], determinant = 0;
    for (int row = 0; row < 3; row++) {
        const double *next = to_rgb.rows[(row + 1) % 3], *last = to_rgb.rows[(row + 2) % 3];
        cofactors[row] =
            next[(signal + 1) % 3] * last[(signal + 2) % 3] - next[(signal + 2) % 3] * last[(signal + 1) % 3];
        determinant += to_rgb.rows[row][signal] * cofactors[row];
    }
    return cofactors[primary] / determinant;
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

static VtColourMap finished(VtColourMap map) {
    map.is_diagonal = true;
    for (int channel = 0; channel < 3; channel++)
        for (int input = 0; input < 3; input++)
            map.is_diagonal = map.is_diagonal && (input == channel || map.matrix[channel][input] == 0);
    return map;
}

static VtColourMap output_map(const Affine *affine, const VtOutputFormat *output, double unit) {
    VtColourMap map = {0};
    for (int channel = 0; channel < vt_color_channels(output->color); channel++) {
        int row = output->color == VT_GRAY ? LUMA_ROW : output->color == VT_BGR ? 2 - channel : channel;
        set_channel(&map, output, channel, affine->rows[row], unit);
    }
    return finished(map);
}

/* Luma is made anew from the twisted colours, with the weights of `luma_model`. */
static Affine twisted(Affine affine, const VtTwist *twist, VtColorModel luma_model) {
    if (!twist->is_set)
        return affine;
    Affine result = {0};
    for (int primary = 0; primary < 3; primary++) {
        double *row = result.rows[primary], weight = weight_in_signal(luma_model, 0, primary);
        row[3] = twist->rows[primary][3];
        for (int column = 0; column < 4; column++) {
            for (int from = 0; from < 3; from++)
                row[column] += twist->rows[primary][from] * affine.rows[from][column];
            result.rows[LUMA_ROW][column] += weight * row[column];
        }
    }
    return result;
}

VtColourMap vt_colour_map(const VtPictureFormat *source, const VtTwist *twist, const VtOutputFormat *output,
                          double unit) {
    bool has_matrix = source->model != VT_MODEL_GRAY && source->model != VT_MODEL_RGB;
    Affine affine =
        twisted(from_codes(source), twist, has_matrix ? (VtColorModel)source->model : VT_MODEL_BT601);
    return output_map(&affine, output, unit);
}

/* Terms that should cancel must do so exactly. A plan relies on that to see that it needs no arithmetic, or
 * one input fewer, and so does padding that is meant to be zero. */
static double snapped(double value) { return fabs(value) < 1e-9 ? 0 : value; }

VtColourMap vt_colour_fill(const VtOutputFormat *output) {
    VtColourMap map = {0};
    bool is_float = output->dtype != VT_UINT8 && output->dtype != VT_UINT16;
    for (int channel = 0; channel < vt_color_channels(output->color); channel++) {
        set_channel(&map, output, channel, (double[4]){0, 0, 0, output->fill[channel]}, 1);
        if (is_float) {
            double value = snapped(output->fill[channel] * output->scale[channel] + output->bias[channel]);
            map.offset[channel] = map.low[channel] = map.high[channel] = (float)value;
        }
    }
    return map;
}

VtColourMap vt_colour_recoding_map(const VtPictureFormat *source, const VtCoding *coding, double unit) {
    Affine affine = from_codes(source);
    VtColourMap map = {0};
    for (int channel = 0; channel < coding->channels; channel++) {
        int signal = coding->signals[channel];
        double row[4] = {0};
        for (int column = 0; column < 4; column++) {
            for (int primary = 0; primary < 3; primary++)
                row[column] += weight_in_signal((VtColorModel)coding->model, signal, primary) *
                               affine.rows[primary][column];
        }
        Range range = range_of(coding->model, coding->full_range, coding->depth_bits, signal);
        /* Chroma never depends on luma. */
        for (int input = 0; input < 3 - coding->from_chroma; input++)
            map.matrix[channel][input] =
                (float)(snapped(row[input + coding->from_chroma] * range.span) / unit);
        map.offset[channel] = (float)snapped(row[3] * range.span + range.zero);
        map.high[channel] = (float)((1 << coding->depth_bits) - 1);
    }
    return finished(map);
}

VtColourMap vt_colour_toned_map(const VtTwist *twist, const VtOutputFormat *output) {
    Affine affine = from_signals(VT_MODEL_RGB);
    for (int primary = 0; primary < 3; primary++)
        affine.rows[LUMA_ROW][primary] = weight_in_signal(VT_MODEL_BT709, 0, primary);
    affine = twisted(affine, twist, VT_MODEL_BT709);
    return output_map(&affine, output, 1);
}

bool vt_colour_byte_map(VtByteColourMap *map, const VtPictureFormat *source) {
    if (source->depth_bits != 8 || source->model == VT_MODEL_GRAY || source->model == VT_MODEL_RGB ||
        source->model == VT_MODEL_YCGCO)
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

int vt_colour_inputs(const VtColourMap *map, int channels) {
    int inputs = 1;
    for (int channel = 0; channel < channels; channel++)
        for (int input = inputs; input < 3; input++)
            inputs = map->matrix[channel][input] != 0 ? input + 1 : inputs;
    return inputs;
}

bool vt_colour_is_move(const VtColourMap *map, int channels, int inputs[3]) {
    for (int channel = 0; channel < channels; channel++) {
        const float *row = map->matrix[channel];
        inputs[channel] = row[2] != 0 ? 2 : row[1] != 0;
        if (map->offset[channel] != 0 || row[inputs[channel]] != 1 ||
            fabsf(row[0]) + fabsf(row[1]) + fabsf(row[2]) != 1)
            return false;
    }
    return true;
}
