#include "frames/description.h"

#include <libavutil/avstring.h>
#include <libavutil/imgutils.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

enum { MAX_DIMENSION = 1 << 20 };

/* ---- Formats ---- */

static bool is_xyz(const AVPixFmtDescriptor *layout) { return strncmp(layout->name, "xyz", 3) == 0; }

bool vt_format_is_rgb(const AVPixFmtDescriptor *layout) {
    return layout->flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL) || is_xyz(layout);
}

int vt_colour_components(const AVPixFmtDescriptor *layout) { return layout->nb_components >= 3 ? 3 : 1; }

VtColorModel vt_model_of_space(int space) {
    switch (space) {
    case AVCOL_SPC_BT709: return VT_MODEL_BT709;
    case AVCOL_SPC_BT2020_NCL:
    case AVCOL_SPC_BT2020_CL: return VT_MODEL_BT2020;
    case AVCOL_SPC_FCC: return VT_MODEL_FCC;
    case AVCOL_SPC_SMPTE240M: return VT_MODEL_SMPTE240;
    case AVCOL_SPC_YCGCO: return VT_MODEL_YCGCO;
    default: return VT_MODEL_BT601;
    }
}

VtColorModel vt_model_of(const VtDescription *description) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(description->pixel_format);
    if (vt_format_is_rgb(layout))
        return VT_MODEL_RGB;
    if (vt_colour_components(layout) == 1)
        return VT_MODEL_GRAY;
    return vt_model_of_space(description->space);
}

VtTransfer vt_transfer_of(const VtDescription *description) {
    switch (description->transfer) {
    case AVCOL_TRC_SMPTE2084: return VT_TRANSFER_PQ;
    case AVCOL_TRC_ARIB_STD_B67: return VT_TRANSFER_HLG;
    default: return VT_TRANSFER_SDR;
    }
}

bool vt_is_full_range(const VtDescription *description) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(description->pixel_format);
    if (vt_format_is_rgb(layout) || description->range == AVCOL_RANGE_JPEG || layout->comp[0].depth == 1)
        return true;
    return description->range != AVCOL_RANGE_MPEG &&
           (vt_colour_components(layout) == 1 || strncmp(layout->name, "yuvj", 4) == 0);
}

bool vt_format_is_readable(const AVPixFmtDescriptor *layout) {
    const uint64_t unreadable = AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BITSTREAM | AV_PIX_FMT_FLAG_HWACCEL |
                                AV_PIX_FMT_FLAG_BAYER | AV_PIX_FMT_FLAG_FLOAT;
    int depth = layout->comp[0].depth;
    if (layout->flags & unreadable || is_xyz(layout) || depth < 8 || depth > 16 ||
        strcmp(layout->name, "uyyvyy411") == 0)
        return false;
    for (int c = 0; c < vt_colour_components(layout); c++) {
        const AVComponentDescriptor *component = &layout->comp[c];
        if (component->depth != depth || component->shift + depth > (depth == 8 ? 8 : 16))
            return false;
    }
    return true;
}

/* Returns true if each plane is an array of equal items, with the same channels at every pixel. */
static bool is_regular(const AVPixFmtDescriptor *layout) {
    int item = layout->comp[0].depth > 8 ? 2 : 1;
    bool regular = vt_format_is_readable(layout);
    for (int c = 0; c < layout->nb_components; c++) {
        const AVComponentDescriptor *component = &layout->comp[c];
        bool is_packed_chroma = c > 0 && layout->log2_chroma_w && component->plane == layout->comp[0].plane;
        regular =
            regular && component->offset % item == 0 && component->step % item == 0 && !is_packed_chroma;
    }
    return regular;
}

bool vt_format_is_writable(const AVPixFmtDescriptor *layout) {
    const AVComponentDescriptor *c = layout->comp;
    int item = c[0].depth > 8 ? 2 : 1;
    if (!is_regular(layout) || layout->flags & AV_PIX_FMT_FLAG_BE || layout->nb_components == 2)
        return false;
    if (c[0].step == item)
        return layout->nb_components == 1 || (layout->nb_components == 3 && c[1].step <= 2 * item);
    return vt_format_is_rgb(layout) && c[1].offset == item && c[0].offset + c[2].offset == 2 * item &&
           (layout->nb_components == 3 ? c[0].step == 3 * item : c[0].step == 4);
}

static const AVPixFmtDescriptor *layout_in_memory(int pixel_format) {
    const AVPixFmtDescriptor *layout = av_pix_fmt_desc_get(pixel_format);
    return layout && !(layout->flags & AV_PIX_FMT_FLAG_HWACCEL) ? layout : NULL;
}

int vt_pixel_format_named(const char *name) {
    int pixel_format = av_get_pix_fmt(name);
    return layout_in_memory(pixel_format) ? pixel_format : -1;
}

const char *vt_pixel_format_name(int pixel_format) { return av_get_pix_fmt_name(pixel_format); }

int vt_pixel_format_of_array(int channels, int item_bytes, VtColor color) {
    static const enum AVPixelFormat formats[][4] = {
        [1] = {AV_PIX_FMT_GRAY8, AV_PIX_FMT_GRAY8, AV_PIX_FMT_GRAY16LE, AV_PIX_FMT_GRAY16LE},
        [3] = {AV_PIX_FMT_RGB24, AV_PIX_FMT_BGR24, AV_PIX_FMT_RGB48LE, AV_PIX_FMT_BGR48LE},
        [4] = {AV_PIX_FMT_RGBA, AV_PIX_FMT_BGRA, AV_PIX_FMT_RGBA64LE, AV_PIX_FMT_BGRA64LE}};
    bool is_known = (channels == 1 || channels == 3 || channels == 4) && (item_bytes == 1 || item_bytes == 2);
    return is_known ? formats[channels][2 * (item_bytes - 1) + (color == VT_BGR)] : -1;
}

int vt_plane_shapes(const VtDescription *description, VtPlaneShape shapes[4]) {
    const AVPixFmtDescriptor *layout = layout_in_memory(description->pixel_format);
    int width = description->width, height = description->height;
    if (!layout || VT_MIN(width, height) < 1 || VT_MAX(width, height) > MAX_DIMENSION)
        return 0;
    int count = av_pix_fmt_count_planes(description->pixel_format), item = layout->comp[0].depth > 8 ? 2 : 1;
    for (int plane = 0; plane < count; plane++) {
        bool is_chroma = plane == 1 || plane == 2;
        int rows = vt_subsampled(height, is_chroma ? layout->log2_chroma_h : 0);
        int pixels = vt_subsampled(width, is_chroma ? layout->log2_chroma_w : 0);
        int bytes = av_image_get_linesize(description->pixel_format, width, plane);
        shapes[plane] = is_regular(layout) ? (VtPlaneShape){{rows, pixels, bytes / pixels / item},
                                                            item,
                                                            layout->flags & AV_PIX_FMT_FLAG_BE,
                                                            true}
                                           : (VtPlaneShape){{rows, bytes, 1}, 1};
    }
    if (layout->flags & AV_PIX_FMT_FLAG_PAL)
        shapes[count++] = (VtPlaneShape){{1, AVPALETTE_SIZE, 1}, 1};
    return count;
}

/* ---- Descriptions ---- */

const char *vt_tag_name(int field, int number) {
    const char *name = field == 0   ? av_color_space_name(number)
                       : field == 1 ? av_color_range_name(number)
                       : field == 2 ? av_color_transfer_name(number)
                                    : av_color_primaries_name(number);
    return name && strcmp(name, "reserved") != 0 && strcmp(name, "unknown") != 0 ? name : NULL;
}

VtDescription vt_description_of(const AVFrame *frame) {
    return (VtDescription){frame->format,      frame->width,     frame->height,         frame->colorspace,
                           frame->color_range, frame->color_trc, frame->color_primaries};
}

void vt_description_apply(const VtDescription *description, AVFrame *frame) {
    frame->format = description->pixel_format;
    frame->width = description->width;
    frame->height = description->height;
    frame->colorspace = description->space;
    frame->color_range = description->range;
    frame->color_trc = description->transfer;
    frame->color_primaries = description->primaries;
}

/* Returns the plain yuv format for a yuvj format, whose name implies full range. */
static int without_j(int pixel_format) {
    char name[32] = "yuv";
    const char *own = av_get_pix_fmt_name(pixel_format);
    if (strncmp(own, "yuvj", 4) != 0)
        return pixel_format;
    av_strlcat(name, own + 4, sizeof name);
    return av_get_pix_fmt(name);
}

bool vt_description_matches(const VtDescription *a, const VtDescription *b) {
    return without_j(a->pixel_format) == without_j(b->pixel_format) && a->width == b->width &&
           a->height == b->height && vt_model_of(a) == vt_model_of(b) &&
           vt_is_full_range(a) == vt_is_full_range(b);
}

VtStatus vt_description_resolve_size(VtDescription *wanted, int width, int height, VtError *error) {
    double new_width = wanted->width, new_height = wanted->height;
    if (!wanted->width)
        new_width = wanted->height ? VT_MAX(floor(new_height * width / height + 0.5), 1) : width;
    if (!wanted->height)
        new_height = wanted->width ? VT_MAX(floor(new_width * height / width + 0.5), 1) : height;
    if (VT_MIN(new_width, new_height) < 1 || VT_MAX(new_width, new_height) > MAX_DIMENSION)
        return vt_fail(error, VT_ERROR_ARGUMENT, "a frame cannot be %.0fx%.0f", new_width, new_height);
    wanted->width = (int)new_width;
    wanted->height = (int)new_height;
    return VT_OK;
}

static VtStatus resolve_colour(VtDescription *wanted, const VtDescription *from, VtError *error) {
    VtColorModel model = vt_model_of(wanted);
    bool from_rgb = vt_model_of(from) == VT_MODEL_RGB,
         is_j = without_j(wanted->pixel_format) != wanted->pixel_format;
    if (model == VT_MODEL_RGB) {
        wanted->space = from_rgb ? from->space : AVCOL_SPC_RGB;
        wanted->range = from_rgb && from->range != AVCOL_RANGE_MPEG ? from->range : AVCOL_RANGE_JPEG;
        return VT_OK;
    }
    if (wanted->space == AVCOL_SPC_UNSPECIFIED && !(from_rgb && model == VT_MODEL_GRAY))
        wanted->space = from_rgb ? AVCOL_SPC_BT470BG : from->space;
    bool is_bt601 = wanted->space == AVCOL_SPC_UNSPECIFIED || wanted->space == AVCOL_SPC_BT470BG ||
                    wanted->space == AVCOL_SPC_SMPTE170M;
    bool is_supported =
        vt_model_of_space(wanted->space) != VT_MODEL_BT601 ? wanted->space != AVCOL_SPC_BT2020_CL : is_bt601;
    if (!is_supported && (from_rgb || wanted->space != from->space))
        return vt_fail(error, VT_ERROR_ARGUMENT, "cannot convert %s to the colour space %s",
                       av_get_pix_fmt_name(wanted->pixel_format), av_color_space_name(wanted->space));
    if (wanted->range == AVCOL_RANGE_UNSPECIFIED) {
        bool full = is_j || (from_rgb ? model == VT_MODEL_GRAY : vt_is_full_range(from));
        if (from->range != AVCOL_RANGE_UNSPECIFIED || from_rgb || vt_is_full_range(wanted) != full)
            wanted->range = full ? AVCOL_RANGE_JPEG : AVCOL_RANGE_MPEG;
    }
    if (wanted->range == AVCOL_RANGE_MPEG)
        wanted->pixel_format = without_j(wanted->pixel_format);
    return VT_OK;
}

/* These four tags name the same curve. */
static int curve_of(int transfer) {
    bool is_bt709 =
        transfer == AVCOL_TRC_SMPTE170M || transfer == AVCOL_TRC_BT2020_10 || transfer == AVCOL_TRC_BT2020_12;
    return is_bt709 ? AVCOL_TRC_BT709 : transfer;
}

/* Transfer and primaries are never converted. They are only labels, which an untagged frame may be given. */
static VtStatus resolve_labels(VtDescription *wanted, const VtDescription *from, VtError *error) {
    if (wanted->transfer == AVCOL_TRC_UNSPECIFIED)
        wanted->transfer = from->transfer;
    if (wanted->primaries == AVCOL_PRI_UNSPECIFIED)
        wanted->primaries = from->primaries;
    if (from->transfer != AVCOL_TRC_UNSPECIFIED && curve_of(wanted->transfer) != curve_of(from->transfer))
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "cannot change color_transfer from %s to %s; for HDR to SDR, make a tensor",
                       av_color_transfer_name(from->transfer), av_color_transfer_name(wanted->transfer));
    if (from->primaries != AVCOL_PRI_UNSPECIFIED && wanted->primaries != from->primaries)
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "cannot change color_primaries from %s to %s; for HDR to SDR, make a tensor",
                       av_color_primaries_name(from->primaries), av_color_primaries_name(wanted->primaries));
    return VT_OK;
}

VtStatus vt_description_resolve(VtDescription *wanted, const VtDescription *from, int rotate_degrees,
                                VtError *error) {
    VtPlaneShape shapes[4];
    if (rotate_degrees % 90)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the rotation must be a multiple of 90 degrees, not %d",
                       rotate_degrees);
    if (wanted->pixel_format < 0)
        wanted->pixel_format = from->pixel_format;
    if (!vt_plane_shapes(from, shapes) || !layout_in_memory(wanted->pixel_format))
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "a frame has no size, or no pixel format in the CPU's memory");
    bool swaps_axes = rotate_degrees % 180;
    VT_TRY(vt_description_resolve_size(wanted, swaps_axes ? from->height : from->width,
                                       swaps_axes ? from->width : from->height, error));
    VT_TRY(resolve_colour(wanted, from, error));
    VT_TRY(resolve_labels(wanted, from, error));
    if (!vt_format_is_writable(av_pix_fmt_desc_get(wanted->pixel_format)) &&
        (rotate_degrees % 360 || !vt_description_matches(wanted, from)))
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "%s can be read but not written: ask for a pixel_format such as rgb24, rgba, gray, "
                       "nv12 or yuv420p",
                       av_get_pix_fmt_name(wanted->pixel_format));
    return VT_OK;
}
