/* What a packet's own headers say about it, read without decoding. Containers' flags are only claims. */
#ifndef VT_MEDIA_BITSTREAM_PARSER_H
#define VT_MEDIA_BITSTREAM_PARSER_H

#include "media/ffmpeg/compat.h"

typedef struct VtPacketInfo {
    bool is_malformed;
    bool has_output;           /* it yields a frame */
    bool is_irregular;         /* only decoding can tell which frames it and its neighbours yield */
    bool is_random_access;     /* decoding may start here: all frames shown from this one on come out exact */
    bool is_idr;               /* clean, and picture order starts afresh */
    bool is_recovery_point;    /* decoding that starts here may become exact some frames later */
    bool is_disposable;        /* nothing depends on it */
    bool is_b_picture;         /* MPEG-1, 2 and 4: shown before the last picture that is not one */
    bool drops_prior_pictures; /* HEVC: frames still waiting to be shown are thrown away */
    int pictures;              /* frames or fields that begin in it */
    uint32_t sequence_hash, pps_hash; /* of the parameter sets it carries, or 0 */
    int slice_offset;                 /* H.264 and HEVC: where the first slice's NAL unit begins */
    int width, height;                /* AV1: from its sequence header, or 0 */
} VtPacketInfo;

typedef struct VtAv1Sequence {
    bool seen, still, simple; /* simple: no decoder model, frame ids or layers */
    int screen_content_tools, integer_mv, order_hint_bits;
} VtAv1Sequence;

/* What a bitstream has said about showing its pictures. All is zero until it does. */
typedef struct VtDisplayMetadata {
    int32_t matrix[9]; /* as a container's display matrix */
    double mastering_nits, content_nits;
} VtDisplayMetadata;

enum { VT_REORDERING_UNDECLARED = 256 };

/* What has to be remembered from packet to packet. */
typedef struct VtHeaderParser {
    enum AVCodecID codec;
    int length_size;     /* bytes before each NAL unit, or 0 for start codes */
    int top_temporal_id; /* HEVC's highest sub-layer, or -1 until known */
    int max_num_reorder; /* the least that an H.264 or HEVC parameter set has stated */
    VtAv1Sequence av1;
    VtDisplayMetadata display;
} VtHeaderParser;

void vt_parser_init(VtHeaderParser *headers, const AVCodecParameters *parameters);
/* For other codecs, the traits say only that a packet is shown. */
bool vt_parser_knows(enum AVCodecID codec);
/* Whether inspecting a packet can add to `display`. */
bool vt_parser_finds_display_metadata(enum AVCodecID codec);
/* `data` holds the first `size` bytes of a packet of `whole_size`. */
VtPacketInfo vt_parse_packet(VtHeaderParser *headers, const uint8_t *data, int size, int whole_size);

/* The version that x264 signed a packet with, or -1. FFmpeg works around the bugs of old ones. */
int vt_parse_x264_build(const uint8_t *data, int size);

/* ---- For the files of this folder ---- */

void vt_nal_init(VtHeaderParser *headers, const uint8_t *extradata, int size);
VtPacketInfo vt_nal_inspect(VtHeaderParser *headers, const uint8_t *data, int size, int whole_size);
VtPacketInfo vt_av1_inspect(VtHeaderParser *headers, const uint8_t *data, int size, int whole_size);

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
void vt_display_read_sei(VtDisplayMetadata *display, int64_t payload_type, VtBits *bits);
void vt_display_read_av1_metadata(VtDisplayMetadata *display, VtBits *bits);
void vt_display_read_jpeg(VtDisplayMetadata *display, const uint8_t *data, int size);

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
