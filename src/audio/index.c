#include "audio/index.h"

#include <libavutil/avstring.h>
#include <libavutil/intreadwrite.h>

#include "base/hash.h"
#include "base/util.h"
#include "media/container/transport_stream.h"

/* Decoding ends once this many packets have given samples. A stream that has given none after the second
 * number of packets is not sound. */
enum { DECODED_PACKETS = 3, MAX_LEADING_FAILURES = 256 };
enum { MAX_PACKET_SAMPLES = 1 << 28, PACKETS_BETWEEN_POLLS = 256 };

typedef struct Scan {
    VtAudioIndex *index;
    size_t capacity;
    VtAudioTrack *track;
    AVCodecContext *codec;
    VtSizer sizer;
    AVPacket *packet, *last;
    int decoded; /* This many packets have given samples. */
    bool skips_payloads;
    bool needs_counting; /* The headers do not suffice, and the scan has stopped. */
    bool has_new_setup;  /* The codec is set up anew on the way, which a decoder that starts later would miss.
                          */
    bool is_in_lost_pes;
} Scan;

uint32_t vt_audio_packet_hash(const AVPacket *packet) {
    enum { HASHED_BYTES = 512 }; /* They tell a packet from its neighbours, and PCM's are long. */
    return (uint32_t)vt_hash(0, packet->data, (size_t)VT_MIN(packet->size, HASHED_BYTES));
}

VtStatus vt_audio_read_in_place(VtSource *source, const VtAudioPacket *entry, AVPacket *packet,
                                VtError *error) {
    av_packet_unref(packet);
    if (entry->position < 0 || entry->position > vt_source_size(source) - entry->size)
        return VT_OK;
    if (av_new_packet(packet, entry->size) < 0)
        return vt_fail_memory(error);
    int64_t got;
    VT_TRY(vt_source_read(source, packet->data, entry->position, entry->size, &got, error));
    if (got < entry->size)
        av_packet_unref(packet);
    return VT_OK;
}

/* The side data has the samples to skip from here on, and then those to leave out at the packet's end. */
static void note_trimming(VtAudioPacket *entry, const uint8_t *side_data, size_t size) {
    if (side_data && size >= 8) {
        entry->skipped = (int32_t)VT_MIN(AV_RL32(side_data), INT32_MAX);
        entry->padding = (int32_t)VT_MIN(AV_RL32(side_data + 4), INT32_MAX);
    }
}

static VtStatus count_frame(void *opaque, const AVFrame *frame, VtError *error) {
    VtAudioIndex *index = opaque;
    VtAudioPacket *entry = &index->packets[index->count - 1];
    if (frame->nb_samples > MAX_PACKET_SAMPLES - entry->samples)
        return vt_fail(error, VT_ERROR_LIMIT, "one packet of its audio has over %d samples",
                       MAX_PACKET_SAMPLES);
    entry->samples += frame->nb_samples;
    entry->rate = frame->sample_rate;
    const AVFrameSideData *trimming = av_frame_get_side_data(frame, AV_FRAME_DATA_SKIP_SAMPLES);
    if (trimming && !entry->skipped && !entry->padding) /* A decoder may add a delay of its own. */
        note_trimming(entry, trimming->data, trimming->size);
    if (!index->channels) {
        index->channels = frame->ch_layout.nb_channels;
        index->sample_format = (enum AVSampleFormat)frame->format;
    }
    return VT_OK;
}

/* MP3 files that were joined have their tags in between. */
static bool is_tag(const AVPacket *packet) {
    return packet->size >= 3 && (memcmp(packet->data, "ID3", 3) == 0 || memcmp(packet->data, "TAG", 3) == 0);
}

/* A packet that fails keeps its place in time, unless it comes before all sound, as where a broadcast was
 * cut. */
static VtStatus decode_entry(Scan *scan, VtAudioPacket *entry, AVPacket *packet, VtError *error) {
    bool is_damaged = true;
    entry->samples = 0;
    if (packet->size)
        VT_TRY(vt_audio_decode(scan->codec, packet, count_frame, scan->index, &is_damaged, error));
    if (is_damaged && (scan->decoded || scan->track->is_mp4) && !is_tag(packet)) {
        entry->flags |= VT_AUDIO_DAMAGED;
        entry->samples = entry->samples ? entry->samples : scan->sizer.usual_samples;
    } else if (entry->samples) {
        scan->sizer.usual_samples = entry->samples;
        scan->decoded++;
    } else {
        entry->skipped = entry->padding = 0;
    }
    return VT_OK;
}

/* libavformat flags a PES packet after a join too, though nothing of it is lost. */
static VtStatus note_loss(Scan *scan, VtAudioPacket *entry, VtError *error) {
    VtHeaderReader reader = {.read_ahead = &scan->track->demuxer->read_ahead, .error = error};
    if (!(scan->packet->flags & AV_PKT_FLAG_CORRUPT))
        scan->is_in_lost_pes = false;
    else if (!av_match_name("mpegts", scan->track->format->name))
        scan->is_in_lost_pes = true;
    else if (entry->position >= 0)
        scan->is_in_lost_pes = vt_examine_flagged_pes(&reader, entry->position).is_incomplete;
    entry->flags |= scan->is_in_lost_pes ? VT_AUDIO_DAMAGED : 0;
    return reader.status;
}

static bool sets_up_anew(const Scan *scan) {
    const AVCodecParameters *parameters = scan->track->parameters;
    size_t size = 0;
    const uint8_t *extradata = av_packet_get_side_data(scan->packet, AV_PKT_DATA_NEW_EXTRADATA, &size);
    if (size &&
        (size != (size_t)parameters->extradata_size || memcmp(extradata, parameters->extradata, size) != 0))
        return true;
    return parameters->codec_id == AV_CODEC_ID_VORBIS && scan->packet->data[0] & 1; /* a header packet */
}

static VtAudioPacket *new_entry(Scan *scan) {
    VtAudioIndex *index = scan->index;
    const AVPacket *packet = scan->packet;
    VtAudioPacket *packets =
        vt_array_reserve(index->packets, &scan->capacity, (size_t)index->count + 1, sizeof *packets);
    if (!packets)
        return NULL;
    index->packets = packets;
    VtAudioPacket *entry = &packets[index->count++];
    *entry = (VtAudioPacket){.position = packet->pos,
                             .timestamp = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts,
                             .size = packet->size,
                             .hash = scan->skips_payloads ? 0 : vt_audio_packet_hash(packet),
                             .rate = index->count > 1 ? entry[-1].rate : 0,
                             .flags = (packet->flags & AV_PKT_FLAG_KEY ? VT_AUDIO_KEY : 0) |
                                      (packet->flags & AV_PKT_FLAG_DISCARD ? VT_AUDIO_DISCARDED : 0)};
    size_t size = 0;
    const uint8_t *trimming = av_packet_get_side_data(packet, AV_PKT_DATA_SKIP_SAMPLES, &size);
    note_trimming(entry, trimming, size);
    return entry;
}

static VtStatus add_packet(Scan *scan, VtError *error) {
    VtAudioIndex *index = scan->index;
    AVPacket *packet = scan->packet;
    if (!scan->codec) {
        VT_TRY(vt_audio_track_describe(scan->track, error));
        VT_TRY(vt_audio_codec_open(&scan->codec, scan->track, error));
    }
    VT_TRY(vt_check_frame_count(index->count + 1, VT_MIN(scan->track->demuxing.max_frames, INT32_MAX - 1),
                                error));
    VtAudioPacket *entry = new_entry(scan);
    if (!entry)
        return vt_fail_memory(error);
    VT_TRY(note_loss(scan, entry, error));
    scan->has_new_setup |= sets_up_anew(scan);
    bool decodes = index->is_counted || scan->decoded < DECODED_PACKETS;
    if (decodes && scan->skips_payloads)
        VT_TRY(vt_audio_read_in_place(scan->track->source, entry, packet, error));
    int told = vt_packet_samples(&scan->sizer, scan->skips_payloads ? NULL : packet->data, entry->size);
    if (decodes)
        VT_TRY(decode_entry(scan, entry, packet, error));
    if (!decodes || (vt_codec_lags(scan->codec->codec_id) && entry->samples))
        entry->samples = VT_MAX(told, 0);
    scan->needs_counting = !index->is_counted && (scan->has_new_setup || (!decodes && told < 0));
    return VT_OK;
}

static void trim_to_stated_duration(const Scan *scan, VtAudioPacket *last) {
    int64_t stated =
        av_rescale_q(scan->last->duration, scan->track->time_base, (AVRational){1, VT_MAX(last->rate, 1)});
    if (!last->padding && stated > 0 && stated < last->samples)
        last->padding = last->samples - (int32_t)stated;
}

/* A recording that was cut off ends with a part of a packet, which is no damage to what came before. */
static VtStatus check_end(Scan *scan, VtError *error) {
    VtAudioIndex *index = scan->index;
    VtAudioPacket *last = &index->packets[index->count - 1];
    if (scan->track->is_mp4) {
        if (VT_MP4_TRIMS_LAST_SOUND && scan->codec->codec_id == AV_CODEC_ID_MP3)
            trim_to_stated_duration(scan, last);
        return VT_OK;
    }
    if (!index->is_counted && scan->decoded >= DECODED_PACKETS) {
        VtAudioPacket told = *last;
        /* All frames of a PES packet that is cut off are flagged, except perhaps the one that is not whole.
         */
        last->flags &= ~(uint32_t)VT_AUDIO_DAMAGED;
        for (int32_t p = index->count - 2;
             scan->track->is_multiplex && p >= 0 && index->packets[p].flags & VT_AUDIO_DAMAGED; p--)
            index->packets[p].flags &= ~(uint32_t)VT_AUDIO_DAMAGED;
        told.flags = last->flags;
        VT_TRY(decode_entry(scan, last, scan->last, error));
        *last = last->flags & VT_AUDIO_DAMAGED || is_tag(scan->last) ? *last : told;
    }
    index->count -= (last->flags & VT_AUDIO_DAMAGED) != 0;
    return VT_OK;
}

static VtStatus scan_packets(Scan *scan, const VtInterrupt *interrupt, VtError *error) {
    VtAudioIndex *index = scan->index;
    while (!scan->needs_counting && (scan->decoded || index->count < MAX_LEADING_FAILURES)) {
        if (index->is_counted || index->count % PACKETS_BETWEEN_POLLS == 0)
            VT_TRY(vt_poll(interrupt, error));
        av_packet_unref(scan->last);
        av_packet_move_ref(scan->last, scan->packet);
        VT_TRY(vt_demuxer_next(scan->track->demuxer, scan->packet, error));
        if (!scan->packet->size)
            break;
        VT_TRY(add_packet(scan, error));
    }
    if (scan->needs_counting)
        return VT_OK;
    if (!index->count)
        return vt_fail(error, VT_ERROR_NO_AUDIO, "it has no audio: its audio stream is empty");
    if (!scan->decoded)
        return vt_fail(error, VT_ERROR_DECODE,
                       "its %s audio is damaged or encrypted: no packet can be decoded",
                       scan->codec->codec->name);
    VT_TRY(check_end(scan, error));
    index->preroll = vt_preroll_of(scan->codec->codec_id, scan->codec->profile);
    index->preroll.is_unbounded |= scan->has_new_setup;
    bool ignored, drains = index->is_counted && !vt_codec_lags(scan->codec->codec_id);
    return drains ? vt_audio_decode(scan->codec, NULL, count_frame, index, &ignored, error) : VT_OK;
}

/* A delay may reach over several packets. Padding that exceeds its packet is ignored, as it is by FFmpeg. */
static void spread_trimming(VtAudioIndex *index) {
    int32_t to_skip = 0;
    for (VtAudioPacket *entry = index->packets; entry < index->packets + index->count; entry++) {
        to_skip = entry->skipped ? entry->skipped : to_skip;
        entry->skipped = VT_MIN(to_skip, entry->samples);
        to_skip -= entry->skipped;
        entry->skipped = entry->flags & VT_AUDIO_DISCARDED ? entry->samples : entry->skipped;
        int32_t left = entry->samples - entry->skipped;
        entry->padding = entry->padding <= left ? entry->padding : 0;
    }
}

/* Around damage, FFmpeg's newer FLAC parser gives several frames as one packet without a timestamp. The
 * frames on either side have their numbers in their headers. */
static void size_flac_damage(VtAudioIndex *index) {
    for (VtAudioPacket *entry = index->packets + 1; entry + 1 < index->packets + index->count; entry++) {
        if (entry->timestamp != AV_NOPTS_VALUE || entry[-1].timestamp < 0 || entry[1].timestamp < 0)
            continue;
        int64_t samples = entry[1].timestamp - entry[-1].timestamp - entry[-1].samples;
        if (samples > entry->samples && samples <= MAX_PACKET_SAMPLES) {
            entry->samples = (int32_t)samples;
            entry->flags |= VT_AUDIO_DAMAGED;
        }
    }
}

/* Packets of an MP4 that fail before any has been decoded are as long as the first that is. */
static void size_leading_damage(VtAudioIndex *index) {
    const VtAudioPacket *good = index->packets;
    while (!good->rate)
        good++;
    for (VtAudioPacket *entry = index->packets; entry < good; entry++) {
        entry->rate = good->rate;
        entry->samples = entry->flags & VT_AUDIO_DAMAGED ? good->samples : 0;
    }
}

/* The index is left without packets if it turns out that they must be counted. */
static VtStatus build(VtAudioIndex *index, VtAudioTrack *track, bool counts, const VtInterrupt *interrupt,
                      VtError *error) {
    *index = (VtAudioIndex){.is_counted = counts};
    Scan scan = {index,
                 .track = track,
                 .sizer = {track->parameters},
                 .packet = av_packet_alloc(),
                 .last = av_packet_alloc(),
                 .skips_payloads = track->is_mp4 && !counts && vt_sizes_suffice(track->parameters)};
    track->demuxer->interrupt = interrupt;
    if (scan.skips_payloads)
        vt_demuxer_skip_payloads(track->demuxer);
    VtStatus status =
        scan.packet && scan.last ? scan_packets(&scan, interrupt, error) : vt_fail_memory(error);
    avcodec_free_context(&scan.codec);
    vt_sizer_clear(&scan.sizer);
    av_packet_free(&scan.packet);
    av_packet_free(&scan.last);
    if (status == VT_OK && !scan.needs_counting) {
        size_leading_damage(index);
        if (av_match_name("flac", track->format->name))
            size_flac_damage(index);
        spread_trimming(index);
        return VT_OK;
    }
    free(index->packets);
    index->packets = NULL;
    return status;
}

VtStatus vt_audio_index_build(VtAudioIndex *index, VtAudioTrack *track, bool counts,
                              const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(build(index, track, counts, interrupt, error));
    if (index->packets)
        return VT_OK;
    VT_TRY(vt_audio_track_rewind(track, interrupt, error));
    return build(index, track, true, interrupt, error);
}
