#include "audio/codecs.h"

#include "base/util.h"

/* libavcodec renamed its constants for these, which are an audio object type minus one. */
enum { PROFILE_HE_AAC = 4, PROFILE_HE_AAC_V2 = 28 };

static bool is_plain_pcm(enum AVCodecID codec) {
    return codec >= AV_CODEC_ID_FIRST_AUDIO && codec < AV_CODEC_ID_ADPCM_IMA_QT &&
           av_get_exact_bits_per_sample(codec) > 0;
}

static bool is_mpeg_audio(enum AVCodecID codec) {
    return codec == AV_CODEC_ID_MP1 || codec == AV_CODEC_ID_MP2 || codec == AV_CODEC_ID_MP3;
}

static bool has_constant_packets(enum AVCodecID codec) {
    return codec == AV_CODEC_ID_AAC || codec == AV_CODEC_ID_AC3 || codec == AV_CODEC_ID_EAC3 ||
           is_mpeg_audio(codec);
}

bool vt_sizes_suffice(const AVCodecParameters *parameters) {
    return is_plain_pcm(parameters->codec_id) || has_constant_packets(parameters->codec_id);
}

/* ---- Headers ---- */

static uint32_t signature_of(enum AVCodecID codec, const uint8_t *data, int size) {
    enum { HEADER_BYTES = 7, HAS_HEADER = 1 << 16 };
    if (!data || size < HEADER_BYTES)
        return 0;
    if (is_mpeg_audio(codec)) /* ID, layer and sampling_frequency (ISO/IEC 11172-3, 2.4.1.3) */
        return data[0] == 0xFF ? HAS_HEADER | (data[1] & 0x1E) << 8 | (data[2] & 0x0C) : 0;
    if (codec ==
        AV_CODEC_ID_AAC) { /* ADTS's sampling_frequency_index and number_of_raw_data_blocks_in_frame */
        bool is_adts = data[0] == 0xFF && data[1] >> 4 == 0xF;
        return is_adts ? HAS_HEADER | (data[2] & 0x3C) << 8 | (data[6] & 0x03) : 0;
    }
    return data[4] &
           (codec == AV_CODEC_ID_AC3 ? 0xC0 : 0xF0); /* fscod, and E-AC-3's numblkscod (ATSC A/52) */
}

/* RFC 6716, 3.1. The samples are at 48 kHz. */
static int opus_samples(const uint8_t *data, int size) {
    static const int silk[4] = {480, 960, 1920, 2880}, hybrid[2] = {480, 960}, celt[4] = {120, 240, 480, 960};
    enum { FIRST_HYBRID = 12, FIRST_CELT = 16, HAS_FRAME_COUNT = 3 };
    int config = data[0] >> 3, code = data[0] & 3;
    int frames = code != HAS_FRAME_COUNT ? 1 + (code > 0) : size > 1 ? data[1] & 0x3F : 0;
    return frames * (config < FIRST_HYBRID ? silk[config % 4]
                     : config < FIRST_CELT ? hybrid[config % 2]
                                           : celt[config % 4]);
}

/* RFC 9639, 9.1. A frame's header has its block size, or says that this follows the coded number. */
static int flac_samples(VtSizer *sizer, const uint8_t *data, int size) {
    enum { FIXED_BYTES = 4, IN_ONE_BYTE = 6, IN_TWO_BYTES = 7 };
    if (size <= FIXED_BYTES || data[0] != 0xFF || data[1] >> 1 != 0x7C)
        return -1;
    int block_size_bits = data[2] >> 4, after_number = FIXED_BYTES + 1;
    uint32_t before = sizer->signature;
    sizer->signature = data[2] & 0x0F; /* the sample rate bits */
    for (int first = data[FIXED_BYTES]; (first & 0xC0) == 0xC0; first <<= 1)
        after_number++;
    if (block_size_bits == 0 || sizer->signature != before || after_number + 2 > size)
        return -1;
    switch (block_size_bits) {
    case 1: return 192;
    case IN_ONE_BYTE: return data[after_number] + 1;
    case IN_TWO_BYTES: return (data[after_number] << 8 | data[after_number + 1]) + 1;
    default: return (block_size_bits < IN_ONE_BYTE ? 144 : 1) << block_size_bits;
    }
}

/* RFC 4867, 5.3. The sizes include the header's byte. */
VtAmrFrame vt_amr_frame(enum AVCodecID codec, uint8_t header) {
    enum { NARROW_SID = 8, WIDE_SID = 9, NO_DATA = 15, NARROW_SAMPLES = 160, WIDE_SAMPLES = 320 };
    static const uint8_t narrow[16] = {13, 14, 16, 18, 20, 21, 27, 32, 6},
                         wide[16] = {18, 24, 33, 37, 41, 47, 51, 59, 61, 6};
    int type = header >> 3 & 0xF;
    if (codec == AV_CODEC_ID_AMR_WB)
        return (VtAmrFrame){VT_MAX(wide[type], 1), WIDE_SAMPLES, type == WIDE_SID || type == NO_DATA};
    return (VtAmrFrame){VT_MAX(narrow[type], 1), NARROW_SAMPLES, type == NARROW_SID || type == NO_DATA};
}

static int vorbis_samples(VtSizer *sizer, const uint8_t *data, int size) {
    if (!sizer->vorbis)
        sizer->vorbis = av_vorbis_parse_init(sizer->parameters->extradata, sizer->parameters->extradata_size);
    int header_flags = 0;
    int samples = sizer->vorbis ? av_vorbis_parse_frame_flags(sizer->vorbis, data, size, &header_flags) : -1;
    return header_flags ? -1 : VT_MAX(samples, -1);
}

int vt_packet_samples(VtSizer *sizer, const uint8_t *data, int size) {
    enum AVCodecID codec = sizer->parameters->codec_id;
    if (is_plain_pcm(codec))
        return size /
               VT_MAX(av_get_exact_bits_per_sample(codec) / 8 * sizer->parameters->ch_layout.nb_channels, 1);
    if (has_constant_packets(codec)) {
        uint32_t before = sizer->signature;
        sizer->signature = signature_of(codec, data, size);
        return sizer->signature == before || !data ? sizer->usual_samples : -1;
    }
    switch (codec) {
    case AV_CODEC_ID_OPUS: return opus_samples(data, size);
    case AV_CODEC_ID_FLAC: return flac_samples(sizer, data, size);
    case AV_CODEC_ID_VORBIS: return vorbis_samples(sizer, data, size);
    default: return -1;
    }
}

void vt_sizer_clear(VtSizer *sizer) { av_vorbis_parse_free(&sizer->vorbis); }

/* ---- Preroll ---- */

VtPreroll vt_preroll_of(enum AVCodecID codec, int profile) {
    /* MP3's data may begin 511 bytes before its frame, not counting the headers between. */
    enum { MP3_RESERVOIR_BYTES = 2048 };
    if (is_plain_pcm(codec))
        return (VtPreroll){0};
    if (is_mpeg_audio(codec))
        return (VtPreroll){.packets = 6, .bytes = MP3_RESERVOIR_BYTES};
    switch (codec) {
    case AV_CODEC_ID_FLAC:
    case AV_CODEC_ID_ALAC:
    case AV_CODEC_ID_PCM_BLURAY: return (VtPreroll){0};
    case AV_CODEC_ID_AAC:
    case AV_CODEC_ID_AAC_LATM: /* The headers of SBR and of LATM come only now and then. */
        return (VtPreroll){.packets = 3,
                           .seconds = profile == PROFILE_HE_AAC || profile == PROFILE_HE_AAC_V2 ||
                                      codec == AV_CODEC_ID_AAC_LATM};
    case AV_CODEC_ID_AC3:
    case AV_CODEC_ID_EAC3:
    case AV_CODEC_ID_VORBIS: return (VtPreroll){.packets = 3};
    case AV_CODEC_ID_DTS: return (VtPreroll){.packets = 3, .seconds = 0.5};
    case AV_CODEC_ID_OPUS: /* These predict from their past, and so converge only by degrees. */
    case AV_CODEC_ID_AMR_NB:
    case AV_CODEC_ID_AMR_WB: return (VtPreroll){.packets = 3, .seconds = 1};
    default: return (VtPreroll){.is_unbounded = true};
    }
}
