/* What a packet's own headers say about it, read without decoding. Containers' flags are only claims. */
#ifndef VT_SYNTAX_SYNTAX_H
#define VT_SYNTAX_SYNTAX_H

#include "demux/ffmpeg.h"

typedef struct VtTraits {
    bool malformed;
    bool shown;      /* it yields a frame */
    bool irregular;  /* only decoding can tell which frames it and its neighbours yield */
    bool clean;      /* decoding may start here: all frames shown from this one on come out exact */
    bool closed;     /* clean, and picture order starts afresh */
    bool gradual;    /* decoding that starts here may become exact some frames later */
    bool disposable; /* nothing depends on it */
    bool b_picture;  /* MPEG-1, 2 and 4: shown before the last picture that is not one */
    bool discards;   /* HEVC: frames still waiting to be shown are thrown away */
    int pictures;    /* frames or fields that begin in it */
    uint32_t sequence_hash, picture_set_hash; /* of the parameter sets it carries, or 0 */
    int slice_offset;                         /* H.264 and HEVC: where the first slice's NAL unit begins */
    int width, height;                        /* AV1: from its sequence header, or 0 */
} VtTraits;

typedef struct VtAv1Sequence {
    bool seen, still, simple; /* simple: no decoder model, frame ids or layers */
    int screen_content_tools, integer_mv, order_hint_bits;
} VtAv1Sequence;

/* What a bitstream has said about showing its pictures. All is zero until it does. */
typedef struct VtDisplay {
    int32_t matrix[9]; /* as a container's display matrix */
    double mastering_nits, content_nits;
} VtDisplay;

enum { VT_UNDECLARED = 256 };

/* What has to be remembered from packet to packet. */
typedef struct VtSyntax {
    enum AVCodecID codec;
    int length_size;         /* bytes before each NAL unit, or 0 for start codes */
    int top_temporal_id;     /* HEVC's highest sub-layer, or -1 until known */
    int declared_reordering; /* the least that an H.264 or HEVC parameter set has stated */
    VtAv1Sequence av1;
    VtDisplay display;
} VtSyntax;

void vt_syntax_init(VtSyntax *syntax, const AVCodecParameters *parameters);
/* For other codecs, the traits say only that a packet is shown. */
bool vt_syntax_is_known(enum AVCodecID codec);
/* Whether inspecting a packet can add to `display`. */
bool vt_syntax_has_display(enum AVCodecID codec);
/* `data` holds the first `size` bytes of a packet of `whole_size`. */
VtTraits vt_syntax_inspect(VtSyntax *syntax, const uint8_t *data, int size, int whole_size);

/* The version that x264 signed a packet with, or -1. FFmpeg works around the bugs of old ones. */
int vt_syntax_x264_build(const uint8_t *data, int size);

/* ---- For the files of this folder ---- */

void vt_nal_init(VtSyntax *syntax, const uint8_t *extradata, int size);
VtTraits vt_nal_inspect(VtSyntax *syntax, const uint8_t *data, int size, int whole_size);
VtTraits vt_av1_inspect(VtSyntax *syntax, const uint8_t *data, int size, int whole_size);

/* The offset just after the next 00 00 01 at or after `from`, or `size`. */
int vt_after_start_code(const uint8_t *data, int from, int size);

/* Reads bits, most significant first, and zeros past the end. */
typedef struct VtBits {
    const uint8_t *data;
    int64_t size, position;
} VtBits;

/* From a sequence parameter set, after its NAL header and without its escapes. */
int vt_h264_declared_reordering(VtBits *bits);
int vt_hevc_declared_reordering(VtBits *bits);

/* From the payload of an SEI message without its escapes, from that of a metadata OBU, and from a JPEG. */
void vt_display_read_sei(VtDisplay *display, int64_t payload_type, VtBits *bits);
void vt_display_read_av1_metadata(VtDisplay *display, VtBits *bits);
void vt_display_read_jpeg(VtDisplay *display, const uint8_t *data, int size);

static inline uint32_t vt_bits_read(VtBits *bits, int count) {
    uint32_t value = 0;
    for (; count > 0; count--, bits->position++) {
        unsigned byte = bits->position / 8 < bits->size ? bits->data[bits->position / 8] : 0;
        value = value << 1 | (byte >> (7 - bits->position % 8) & 1);
    }
    return value;
}

static inline uint32_t vt_bits_golomb(VtBits *bits) {
    int zeros = 0;
    while (zeros < 31 && !vt_bits_read(bits, 1))
        zeros++;
    return (1U << zeros) - 1 + vt_bits_read(bits, zeros);
}

#endif
