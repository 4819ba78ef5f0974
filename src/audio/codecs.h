/* What is known of each audio codec without decoding: how many samples a packet has, and how early decoding
 * must start. */
#ifndef VT_AUDIO_CODECS_H
#define VT_AUDIO_CODECS_H

#include <libavcodec/vorbis_parser.h>

#include "media/ffmpeg/compat.h"

/* It must see every packet of a stream, in order. */
typedef struct VtSizer {
    const AVCodecParameters *parameters;
    AVVorbisParseContext *vorbis;
    /* The caller sets this from a packet that it has decoded. Many codecs have as many in every packet. */
    int usual_samples;
    uint32_t signature; /* These are the bits of the last packet's header that give its rate and length. */
} VtSizer;

/* Returns true if vt_packet_samples needs only the sizes of the packets, so that they need not be read. */
bool vt_sizes_suffice(const AVCodecParameters *parameters);
/* Returns a packet's samples, or -1 if they cannot be told or the format has changed. `data` may be NULL if
 * sizes suffice. */
int vt_packet_samples(VtSizer *sizer, const uint8_t *data, int size);
void vt_sizer_clear(VtSizer *sizer);

typedef struct VtAmrFrame {
    int bytes, samples;
    bool is_pause; /* It describes comfort noise, or nothing was transmitted. */
} VtAmrFrame;

/* Describes the frame of AMR-NB or AMR-WB that begins with this byte. */
VtAmrFrame vt_amr_frame(enum AVCodecID codec, uint8_t header);

/* Returns true if a decoder may hold a packet's last samples back until the next packet. */
static inline bool vt_codec_lags(enum AVCodecID codec) { return codec == AV_CODEC_ID_OPUS; }

/* A decoder gives a packet's samples as a sequential decode does once it has had at least this much before.
 */
typedef struct VtPreroll {
    bool is_unbounded; /* It needs the whole stream. */
    int packets, bytes;
    double seconds;
} VtPreroll;

VtPreroll vt_preroll_of(enum AVCodecID codec, int profile);

#endif
