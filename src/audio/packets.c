#include "audio/packets.h"

#include "base/util.h"

/* A packet that is at most this far ahead is reached without a seek. */
enum { NEAR_PACKETS = 64 };
/* A seek that fails is tried again from this many times as far back. */
enum { BACK_OFF_FACTOR = 16, SEEK_ATTEMPTS = 4 };

VtStatus vt_audio_packets_prefetch(const VtAudioPacketReader *reader, int32_t first, int32_t end,
                                   VtError *error) {
    if (!reader->track->is_mp4 || !vt_source_can_prefetch(reader->track->source))
        return VT_OK;
    VtSpan *spans = vt_array_new((size_t)(end - first), sizeof *spans);
    if (!spans)
        return vt_fail_memory(error);
    size_t count = 0;
    for (const VtAudioPacket *entry = reader->index->packets + first; entry < reader->index->packets + end;
         entry++) {
        if (entry->position < 0 || entry->position > VT_MAX_POSITION)
            continue;
        if (!count || spans[count - 1].end != entry->position)
            spans[count++].start = entry->position;
        spans[count - 1].end = entry->position + entry->size;
    }
    VtStatus status = vt_source_prefetch(reader->track->source, spans, count, error);
    free(spans);
    return status;
}

static bool is_packet(const VtAudioPacket *entry, const AVPacket *packet) {
    return packet->size == entry->size && vt_audio_packet_hash(packet) == entry->hash;
}

/* Reads on up to a packet. If one is not as the index has it, the reader has lost its place. */
static VtStatus read_until(VtAudioPacketReader *reader, int32_t number, AVPacket *packet, VtError *error) {
    while (reader->next >= 0 && reader->next <= number) {
        int32_t due = reader->next;
        reader->next = -1;
        VT_TRY(vt_demuxer_next(reader->track->demuxer, packet, error));
        reader->next = is_packet(&reader->index->packets[due], packet) ? due + 1 : -1;
    }
    return VT_OK;
}

/* Returns the last packet up to this one that can be sought and recognised, or -1. */
static int32_t anchor_for(const VtAudioPacketReader *reader, int32_t number) {
    for (int32_t p = number; p >= 0; p--) {
        const VtAudioPacket *entry = &reader->index->packets[p];
        bool is_first_there = entry->position >= 0 && (p == 0 || entry[-1].position != entry->position);
        if (is_first_there && entry->timestamp != AV_NOPTS_VALUE)
            return p;
    }
    return -1;
}

/* If it succeeds, it has read the anchor. */
static VtStatus seek_to(VtAudioPacketReader *reader, int32_t anchor, int32_t target, AVPacket *packet,
                        VtError *error) {
    const VtAudioPacket *wanted = &reader->index->packets[anchor], *aim = &reader->index->packets[target];
    VtDemuxer *demuxer = reader->track->demuxer;
    reader->next = -1;
    if (!(reader->track->is_multiplex ? vt_demuxer_seek(demuxer, VT_SEEK_BYTE, aim->position)
                                      : vt_demuxer_seek(demuxer, VT_SEEK_TIMESTAMP, aim->timestamp)))
        return vt_demuxer_failure(demuxer, error);
    do {
        VT_TRY(vt_demuxer_next(demuxer, packet, error));
        if (packet->pos == wanted->position && is_packet(wanted, packet))
            reader->next = anchor + 1;
    } while (reader->next < 0 && packet->size && packet->pos <= wanted->position);
    return VT_OK;
}

static VtStatus read_by_demuxer(VtAudioPacketReader *reader, int32_t number, AVPacket *packet,
                                const VtInterrupt *interrupt, VtError *error) {
    VtAudioTrack *track = reader->track;
    if (track->demuxer) {
        track->demuxer->interrupt = interrupt;
        if (reader->next > number || number - reader->next > NEAR_PACKETS)
            reader->next = -1;
        VT_TRY(read_until(reader, number, packet, error));
    }
    int32_t anchor = reader->next < 0 && track->demuxer ? anchor_for(reader, number) : -1;
    for (int attempt = 0, back = 1; attempt < SEEK_ATTEMPTS && anchor >= 0 && reader->next < 0; attempt++) {
        int32_t target = anchor_for(reader, VT_MAX(anchor - back, 0));
        VT_TRY(seek_to(reader, anchor, target >= 0 ? target : anchor, packet, error));
        VT_TRY(read_until(reader, number, packet, error));
        back *= BACK_OFF_FACTOR;
    }
    if (reader->next >= 0)
        return VT_OK;
    VT_TRY(vt_audio_track_rewind(track, interrupt, error));
    reader->next = 0;
    VT_TRY(read_until(reader, number, packet, error));
    return reader->next >= 0
               ? VT_OK
               : vt_fail(error, VT_ERROR_DECODE, "the file has changed since it was opened; open it again");
}

/* The packets of a raw stream lie end to end, and need not be parsed again. */
static bool lies_in_place(const VtAudioPacketReader *reader, int32_t number) {
    const VtAudioPacket *entry = &reader->index->packets[number];
    return !vt_source_is_slow(reader->track->source) && number + 1 < reader->index->count &&
           entry->position >= 0 && entry[1].position - entry->size == entry->position &&
           !reader->index->preroll.is_unbounded;
}

VtStatus vt_audio_packets_read(VtAudioPacketReader *reader, int32_t number, AVPacket *packet,
                               const VtInterrupt *interrupt, VtError *error) {
    VtAudioTrack *track = reader->track;
    /* Only the demuxer attaches a new setup to its packet. */
    if (track->is_mp4 && !reader->index->preroll.is_unbounded)
        return vt_audio_read_in_place(track->source, &reader->index->packets[number], packet, error);
    if (lies_in_place(reader, number)) {
        VT_TRY(vt_audio_read_in_place(track->source, &reader->index->packets[number], packet, error));
        if (is_packet(&reader->index->packets[number], packet))
            return VT_OK;
    }
    if (reader->index->preroll.is_unbounded && number == 0) {
        vt_demuxer_free(track->demuxer);
        track->demuxer = NULL;
    }
    reader->next = track->demuxer ? reader->next : -1;
    VtStatus status = read_by_demuxer(reader, number, packet, interrupt, error);
    if (status != VT_OK) { /* A demuxer keeps its failure. */
        vt_demuxer_free(track->demuxer);
        track->demuxer = NULL;
    }
    return status;
}
