/* What a packet's own headers say about it, and what a parser remembers from packet to packet. */
#ifndef VT_MEDIA_BITSTREAM_PACKET_INFO_H
#define VT_MEDIA_BITSTREAM_PACKET_INFO_H

#include "base/orientation.h"
#include "media/bitstream/coded_picture.h"
#include "media/bitstream/mpeg4_state.h"
#include "media/bitstream/nal_state.h"
#include "media/ffmpeg/compat.h"

#define VT_UNKNOWN_ORDER INT64_MIN

typedef struct VtPacketInfo {
    bool is_malformed, fails_checksum;
    bool has_output;   /* The packet yields a frame. */
    bool is_irregular; /* Only decoding can tell which frames this packet and its neighbours yield. */
    /* Decoding may start here, and then every frame from this one on, in display order, is exact. */
    bool is_random_access;
    /* It is a random access point where the picture order restarts: an IDR picture, or another codec's
     * equivalent. */
    bool is_idr;
    bool is_recovery_point; /* Decoding that starts here may become exact some frames later. */
    bool is_intra_refresh;  /* It is such a point, but not an intra picture. */
    bool is_disposable;     /* Nothing depends on this packet. */
    bool is_b_picture;      /* In MPEG-1, 2 and 4, it is displayed before the latest I or P picture. */
    int pictures;           /* This counts the frames or fields that begin in the packet. */
    /* Pictures are displayed in the order of these numbers. It is VT_UNKNOWN_ORDER if the headers do not
     * tell. */
    int64_t display_order;
    int width, height; /* This is the picture's size, or 0 if the headers that were read do not tell. */
    /* These are hashes of the sequence headers and picture parameter sets in the packet, or 0 if it has none.
     */
    uint32_t sequence_hash, pps_hash;
    /* The packet brings a sequence header, or any parameter set, that differs from what the parser held. */
    bool changes_sequence, changes_parameter_sets;

    /* These two are for MPEG-4. */
    bool is_not_coded;
    uint32_t encoder_hash; /* This is a hash of the user data that names its encoder, or 0 if it has none. */

    /* The rest is for H.264 and HEVC. */
    VtSignalType signal_type;
    VtSequenceFormat format;
    int slice_offset;    /* The first slice's NAL unit begins here. */
    int max_num_reorder; /* This is the depth of reordering that the picture's SPS declares. */
    int poc_modulus; /* The slice header has only the POC modulo this, or it is 0 if the header has none. */
    double fps;      /* This is the frame rate that it declares, or 0. */
    /* The oldest parameter set that the picture uses came this many packets ago, and so did the oldest that
     * has changed since the initial sets. Either is 0 if there is none. */
    int32_t parameter_set_age, changed_set_age;
    bool lacks_vps; /* In HEVC, it brings an SPS without a VPS. */
    bool has_several_slices;
    bool is_field, may_have_fields;
    bool may_hide_pictures;    /* In HEVC, any picture may ask not to be output. */
    bool drops_prior_pictures; /* In HEVC, frames that are still waiting for output are thrown away. */
    bool ends_sequence;
    /* It is a random access point, but no IDR picture, and it does not continue the pictures before it. */
    bool is_splice;
    bool is_radl;               /* It is a leading picture that needs nothing from before its keyframe. */
    bool lacks_reference;       /* A picture that it refers to was not among the packets before it. */
    bool needs_dropped_picture; /* It refers to a picture that claimed to be disposable, and was dropped. */
} VtPacketInfo;

/* The fields of AV1's sequence header that are needed to read its frame headers. */
typedef struct VtAv1Sequence {
    bool is_known;
    bool is_simple; /* The stream has no decoder model, frame IDs or layers. */
    bool reduced_still_picture_header;
    int seq_force_screen_content_tools, seq_force_integer_mv, order_hint_bits;
} VtAv1Sequence;

enum { VT_AV1_NUM_REF_FRAMES = 8 };

/* The frames in AV1's reference slots. They are followed only in a simple sequence. */
typedef struct VtAv1Slots {
    int64_t numbers[VT_AV1_NUM_REF_FRAMES]; /* These are the parser's numbers for the frames. */
    uint8_t key_frames;                     /* There is a bit for each slot that holds a key frame. */
} VtAv1Slots;

/* What a bitstream has said about displaying its pictures. Each field is zero until it does. */
typedef struct VtDisplayMetadata {
    int32_t matrix[VT_DISPLAY_MATRIX_SIZE]; /* It has the form of a container's display matrix. */
    double mastering_nits, content_nits;
    int preferred_transfer; /* It replaces the transfer function that the sequence header names. */
} VtDisplayMetadata;

/* This is larger than any declared depth of reordering. */
enum { VT_REORDERING_UNDECLARED = 256 };

typedef struct VtHeaderParser {
    enum AVCodecID codec;
    int32_t packets_parsed;
    int64_t pictures_parsed; /* In HEVC and AV1, this is the number of the latest coded picture. */
    /* Display order restarts in each epoch. The epoch is the high half of an order, and the place within it
     * is the low half. */
    int64_t epoch;
    int64_t latest_in_epoch; /* This is the highest place so far. */
    uint32_t sequence_hash;  /* This is the latest one, for a codec whose sequence headers have no IDs. */
    VtDisplayMetadata display;
    VtAv1Sequence av1;
    VtAv1Slots av1_slots;
    VtMpeg4State mpeg4;
    bool has_slice_crcs; /* This is for FFV1. */

    /* The rest is for H.264 and HEVC. */
    int length_size; /* Each NAL unit follows a length of this many bytes, or a start code if it is 0. */
    VtSps sps[VT_MAX_SPS_COUNT];
    VtPps pps[VT_MAX_PPS_COUNT];
    VtH264State h264;
    VtHevcState hevc;
} VtHeaderParser;

static inline int64_t vt_display_order(const VtHeaderParser *parser, int64_t place_in_epoch) {
    return parser->epoch * ((int64_t)1 << 32) + (int32_t)place_in_epoch;
}

#endif
