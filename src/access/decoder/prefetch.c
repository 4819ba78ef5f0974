#include "access/decoder/prefetch.h"

#include "base/util.h"

/* The packets beyond this are fetched as they are decoded, so that a long request needs little memory. */
enum { MAX_PREFETCHED_BYTES = 64 << 20 };
/* A pass may check this many packets after its last. */
enum { PACKETS_AHEAD = 2 };

static VtSpan span_of(const VtIndex *index, int32_t first, int32_t last) {
    const VtPacket *end = vt_packet_at(index, VT_MIN(last, index->header.packet_count - 1));
    int64_t start = vt_packet_at(index, first)->position;
    return start < 0 || end->position < start
               ? (VtSpan){0}
               : (VtSpan){start, end->position + index->header.payload_offset + end->size};
}

static size_t list_spans(const VtWorkerPool *pool, const VtWanted *wanted, VtRun *runs, VtSpan *spans) {
    const VtIndex *index = pool->index;
    const VtGopDecoder *gop = pool->worker_count ? &pool->workers[0]->gop : NULL;
    size_t run_count =
        vt_schedule(index, gop ? gop->position : (VtPosition){0}, wanted->frames, wanted->count, runs);
    size_t count = 0;
    int32_t sets = index->header.parameter_set_packet;
    if (sets >= 0 && !gop && !index->header.repeats_parameter_sets)
        spans[count++] = span_of(index, sets, sets);
    /* A run that resumes is left to its reader, which reads ahead by more than one request needs. */
    int64_t room = MAX_PREFETCHED_BYTES;
    for (size_t r = runs[0].resumes; r < run_count && room > 0; r++) {
        VtSpan span = span_of(index, runs[r].first_packet, runs[r].last_packet + PACKETS_AHEAD);
        span.end = VT_MIN(span.end, span.start + room);
        room -= span.end - span.start;
        spans[count++] = span;
    }
    return count;
}

VtStatus vt_prefetch_packets(const VtWorkerPool *pool, const VtWanted *wanted, VtError *error) {
    VtSource *source = pool->stream->container->source;
    if (!vt_source_can_prefetch(source) || pool->index->header.payload_offset < 0 || wanted->count == 0)
        return VT_OK;
    VtRun *runs = vt_array_new(wanted->count, sizeof *runs);
    VtSpan *spans = vt_array_new(wanted->count + 1, sizeof *spans);
    VtStatus status = runs && spans
                          ? vt_source_prefetch(source, spans, list_spans(pool, wanted, runs, spans), error)
                          : vt_fail_memory(error);
    free(runs);
    free(spans);
    return status;
}
