#include "audio/run.h"

#include "base/util.h"

typedef struct Run {
    const VtAudioIndex *index;
    const VtSection *section;
    VtSpan wanted;
    int32_t first, last; /* These packets have the wanted samples. */
    VtAudioOutput *output;
    AVCodecContext *codec;
    /* The next sample that is decoded is this far into this packet. */
    int32_t packet, offset;
    int32_t limit; /* No sample may belong to this packet or a later one. */
    bool differs;  /* A wanted packet is not as the index says. */
} Run;

/* Returns the packet of the section that has this sample. */
static int32_t packet_with(const VtAudioIndex *index, const VtSection *section, int64_t sample) {
    int32_t low = section->first_packet, high = section->end_packet - 1;
    while (low < high) {
        int32_t middle = high - (high - low) / 2;
        if (index->packets[middle].first_sample <= sample)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static int32_t start_for(const VtAudioIndex *index, int32_t first) {
    VtPreroll lacking = index->preroll;
    int32_t start = lacking.is_unbounded ? 0 : first;
    while (start > 0 && (lacking.packets > 0 || lacking.bytes > 0 || lacking.seconds > 0 ||
                         !(index->packets[start].flags & VT_AUDIO_KEY))) {
        const VtAudioPacket *packet = &index->packets[--start];
        lacking.packets -= lacking.packets > 0;
        lacking.bytes -= VT_MIN(lacking.bytes, packet->size);
        lacking.seconds -= (double)packet->samples / packet->rate;
    }
    return start;
}

/* Deals a frame's samples out to the packets, and adds those that are kept and wanted to the output. */
static VtStatus take_frame(void *opaque, const AVFrame *frame, VtError *error) {
    Run *run = opaque;
    for (int done = 0; done < frame->nb_samples;) {
        if (run->packet >= run->limit) {
            run->differs |= run->packet > run->first;
            break;
        }
        const VtAudioPacket *packet = &run->index->packets[run->packet];
        int count = VT_MIN(frame->nb_samples - done, packet->samples - run->offset);
        if (run->packet >= run->first && run->packet <= run->last && count) {
            int64_t sample =
                packet->first_sample - packet->skipped + run->offset; /* the place of sample `done` */
            int64_t start = VT_MAX(VT_MAX(sample, packet->first_sample), run->wanted.start);
            int64_t end = VT_MIN(VT_MIN(sample + count, packet->first_sample + vt_kept_samples(packet)),
                                 run->wanted.end);
            run->differs |= frame->sample_rate != packet->rate;
            if (start < end)
                VT_TRY(vt_audio_output_add(run->output, frame, done + (int)(start - sample),
                                           (int)(end - start), error));
        }
        done += count;
        run->offset += count;
        if (run->offset == packet->samples) {
            run->packet++;
            run->offset = 0;
        }
    }
    return VT_OK;
}

static VtStatus fail_packet(const Run *run, int32_t number, const char *cause, VtError *error) {
    const VtSection *section = run->section;
    const VtAudioPacket *packet = &run->index->packets[VT_MAX(number, run->first)];
    double seconds = section->seconds + (double)packet->first_sample / section->rate;
    return vt_fail(error, VT_ERROR_DECODE, "its audio cannot be decoded at %.3f s: %s", seconds, cause);
}

/* A decoder that has just started may refuse its first packets. The one before the wanted ones must succeed
 * in a codec whose frames overlap, unless it is of an earlier section. */
static bool must_succeed(const Run *run, int32_t number) {
    bool is_overlapped =
        number == run->first - 1 && number >= run->section->first_packet && run->index->preroll.packets;
    return (is_overlapped || (number >= run->first && number <= run->last)) &&
           vt_kept_samples(&run->index->packets[number]);
}

static VtStatus decode_packet(Run *run, int32_t number, AVPacket *packet, VtError *error) {
    const VtAudioPacket *entry = &run->index->packets[number];
    bool lags = vt_codec_lags(run->codec->codec_id), is_damaged = true, ignored;
    run->limit = number + 1;
    if (packet->size)
        VT_TRY(vt_audio_decode(run->codec, packet, take_frame, run, &is_damaged, error));
    if (number == run->index->count - 1)
        VT_TRY(vt_audio_decode(run->codec, NULL, take_frame, run, &ignored, error));
    if ((is_damaged || entry->flags & VT_AUDIO_DAMAGED) && must_succeed(run, number))
        return fail_packet(run, number, packet->size ? "it is damaged" : "the file is cut short", error);
    if (!lags || is_damaged) {
        run->differs |= run->packet <= number && number >= run->first && vt_kept_samples(entry);
        run->packet = number + 1;
        run->offset = 0;
    }
    return VT_OK;
}

static VtStatus decode_packets(Run *run, VtAudioPacketReader *reader, AVPacket *packet,
                               const VtInterrupt *interrupt, VtError *error) {
    int32_t start = run->packet = start_for(run->index, run->first);
    VT_TRY(vt_audio_packets_prefetch(reader, start, VT_MIN(run->last + 2, run->index->count), error));
    VT_TRY(vt_audio_codec_open(&run->codec, reader->track, error));
    for (int32_t p = start; p < run->index->count && run->packet <= run->last && !run->differs; p++) {
        VT_TRY(vt_poll(interrupt, error));
        VT_TRY(vt_audio_packets_read(reader, p, packet, interrupt, error));
        VT_TRY(decode_packet(run, p, packet, error));
        if (run->differs && run->index->is_counted)
            return fail_packet(run, VT_MIN(p, run->last),
                               "it gives other samples than it did when the file was opened", error);
    }
    return VT_OK;
}

VtStatus vt_audio_run(VtAudioPacketReader *reader, const VtSection *section, VtSpan wanted,
                      VtAudioOutput *output, bool *is_index_wrong, const VtInterrupt *interrupt,
                      VtError *error) {
    const VtAudioIndex *index = reader->index;
    wanted.end = VT_MIN(wanted.end, section->samples);
    Run run = {index,
               section,
               wanted,
               packet_with(index, section, wanted.start),
               packet_with(index, section, wanted.end - 1),
               output};
    AVPacket *packet = av_packet_alloc();
    VtStatus status = packet ? decode_packets(&run, reader, packet, interrupt, error) : vt_fail_memory(error);
    av_packet_free(&packet);
    avcodec_free_context(&run.codec);
    *is_index_wrong = run.differs;
    return status;
}
