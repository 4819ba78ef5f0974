/* What the H.264 and HEVC parsers remember from packet to packet: the parameter sets, and as much of the
 * decoding process as gives the picture order count (POC) and shows that a reference is missing. */
#ifndef VT_MEDIA_BITSTREAM_NAL_STATE_H
#define VT_MEDIA_BITSTREAM_NAL_STATE_H

#include <stdbool.h>
#include <stdint.h>

/* These are H.264's limits, which are the larger. */
enum { VT_MAX_SPS_COUNT = 32, VT_MAX_PPS_COUNT = 256 };
enum { VT_MAX_REFERENCES = 16, VT_MAX_SHORT_TERM_SETS = 64, VT_MAX_LONG_TERM_CANDIDATES = 32 };
/* H.264 allows a longer cycle, but encoders use one or two frames. */
enum { VT_MAX_POC_CYCLE = 8 };

/* Which content a parameter set has, and since when. */
typedef struct VtSetVersion {
    uint32_t hash;   /* It is 0 if no set with this ID has been seen. */
    int32_t sent_at; /* This is the parser's `packets_parsed` when the set last came, and 0 for extradata. */
    bool is_changed; /* It has come with new content since the initial sets were accepted. */
    bool is_usable;  /* Its fields could be read. */
} VtSetVersion;

/* How much an SPS says about colour. A decoder may keep what an earlier one said beyond that. */
typedef enum VtSignalType { VT_SIGNALS_NOTHING, VT_SIGNALS_RANGE, VT_SIGNALS_ALL } VtSignalType;

/* What decides whether a hardware decoder can take a stream, and whether it can go on from another. */
typedef struct VtSequenceFormat {
    /* This is a hash of the chroma format, the bit depths, the pixel aspect and the colour tags. For HEVC it
     * is of the whole SPS, since FFmpeg starts anew at any change. */
    uint32_t hash;
    /* The rest is for H.264. */
    int max_num_ref_frames;
    bool is_monochrome, may_be_lossless;
} VtSequenceFormat;

typedef struct VtSps {
    VtSetVersion version;
    VtSignalType signal_type;
    VtSequenceFormat format;
    int width, height; /* after cropping */
    int max_num_reorder;
    double fps; /* It is 0 if the SPS does not say. */
    bool separate_colour_plane_flag;
    uint8_t log2_max_pic_order_cnt_lsb;

    /* The rest is for H.264. */
    bool has_chroma, frame_mbs_only_flag, gaps_in_frame_num_value_allowed_flag;
    bool delta_pic_order_always_zero_flag;
    uint8_t log2_max_frame_num, pic_order_cnt_type, num_ref_frames_in_pic_order_cnt_cycle;
    int32_t offset_for_non_ref_pic, offset_for_top_to_bottom_field, offset_for_ref_frame[VT_MAX_POC_CYCLE];
} VtSps;

typedef struct VtPps {
    VtSetVersion version;
    uint8_t seq_parameter_set_id;
    /* H.264 */
    uint8_t num_ref_idx_default_active[2];
    bool bottom_field_pic_order_in_frame_present_flag : 1, redundant_pic_cnt_present_flag : 1;
    bool weights_p_slices : 1, weights_b_slices : 1;
    /* HEVC */
    bool output_flag_present_flag : 1;
    unsigned num_extra_slice_header_bits : 3;
} VtPps;

typedef struct VtH264State {
    int64_t prev_reference_poc, frame_num_offset;
    int64_t prev_frame_num, prev_ref_frame_num;
    bool has_reference; /* A reference picture has been seen, so `prev_ref_frame_num` is known. */
    bool awaits_second_field;
    /* Pictures that are displayed before this one lost their references at a splice. */
    bool has_splice;
    int64_t splice_order;
} VtH264State;

/* A short-term reference picture set. Its negative differences come first, and each half runs outwards. */
typedef struct VtShortTermSet {
    uint8_t count;
    uint16_t used_by_curr_pic; /* There is a bit for each entry. */
    int16_t delta_poc[VT_MAX_REFERENCES];
} VtShortTermSet;

/* The reference picture sets of an SPS. They are large, so only the latest SPS's are kept. */
typedef struct VtHevcReferenceSets {
    int owner; /* This is the ID of the SPS, or -1 if its sets could not be read. */
    int num_short_term_ref_pic_sets, num_long_term_ref_pics_sps;
    bool long_term_ref_pics_present_flag;
    VtShortTermSet short_term[VT_MAX_SHORT_TERM_SETS];
    uint16_t lt_ref_pic_poc_lsb_sps[VT_MAX_LONG_TERM_CANDIDATES];
    uint32_t used_by_curr_pic_lt_sps_flags;
} VtHevcReferenceSets;

typedef struct VtHevcReference {
    int64_t poc;
    int64_t number;  /* This is the parser's number for the picture. */
    bool is_dropped; /* The decoder was never given it. */
} VtHevcReference;

typedef struct VtHevcState {
    int top_temporal_id; /* This is the highest sub-layer. */
    VtHevcReferenceSets sets;
    int64_t prev_tid0_poc, irap_poc;
    int64_t prev_tid0_number; /* This is the parser's number for prevTid0Pic. */
    int64_t lowest_poc;       /* This is the lowest in the epoch. */
    bool has_irap;            /* An IRAP picture has been seen since the start. */
    bool has_ended;           /* The sequence has ended since that picture. */
    bool skips_rasl;          /* This is NoRaslOutputFlag of the latest IRAP picture. */
    bool knows_references;    /* `references` lists every picture that a decoder holds. */
    int reference_count;
    VtHevcReference references[VT_MAX_REFERENCES + 1]; /* The latest picture comes last. */
} VtHevcState;

#endif
