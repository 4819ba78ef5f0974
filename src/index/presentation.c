/* What an index holds beyond its frames: where the file starts, and what the bitstream says about showing it.
 * An index of format 1 has none of this, and gains it here when it first meets its file. */
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/fetcher.h"
#include "index/build.h"
#include "syntax/syntax.h"

/* The messages and headers of interest come before a packet's picture. */
enum { HEAD_BYTES = 8192 };

static VtStatus inspect_packet(VtSyntax *syntax, const VtIndex *index, const VtStream *stream, int32_t number,
                               const VtInterrupt *interrupt, VtError *error) {
    const VtPacket *listed = &index->packets[number];
    if (index->header.method == VT_METHOD_TABLE) {
        uint8_t head[HEAD_BYTES];
        int64_t got;
        VT_TRY(vt_source_read(stream->source, head, listed->position, VT_MIN(listed->size, HEAD_BYTES), &got,
                              error));
        vt_syntax_inspect(syntax, head, (int)got, listed->size);
        return VT_OK;
    }
    VtFetcher fetcher = vt_fetcher(stream, index);
    AVPacket *packet;
    VtStatus status = vt_fetch(&fetcher, number, number, interrupt, &packet, error);
    if (status == VT_OK && packet)
        vt_syntax_inspect(syntax, packet->data, packet->size, packet->size);
    vt_fetcher_clear(&fetcher);
    return status;
}

/* Such messages often come with keyframes only, and a frame must not depend on where decoding began. So what
 * the first keyframe says holds for the whole stream. */
static VtStatus read_display(VtIndex *index, const VtStream *stream, const VtInterrupt *interrupt,
                             VtError *error) {
    if (!vt_syntax_has_display(stream->parameters->codec_id))
        return VT_OK;
    VtSyntax syntax;
    vt_syntax_init(&syntax, stream->parameters);
    int32_t first = index->keyframes[0].packet, primer = index->header.primer;
    VT_TRY(inspect_packet(&syntax, index, stream, first, interrupt, error));
    if (primer >= 0 && primer != first)
        VT_TRY(inspect_packet(&syntax, index, stream, primer, interrupt, error));
    memcpy(index->header.display_matrix, syntax.display.matrix, sizeof syntax.display.matrix);
    index->header.peak_nits = vt_peak_nits(syntax.display.mastering_nits, syntax.display.content_nits);
    return VT_OK;
}

VtStatus vt_index_complete(VtIndex *index, const VtStream *stream, const VtDemuxer *demuxer,
                           const VtInterrupt *interrupt, VtError *error) {
    VtIndexHeader *header = &index->header;
    header->time_base_num = stream->info.time_base_num;
    header->time_base_den = stream->info.time_base_den;
    vt_correct_last_duration(index, stream);
    VT_TRY(vt_stream_find_start(stream, demuxer, index->pts_seconds[0], index->frames[0].packet == 0,
                                &header->start_seconds, interrupt, error));
    VT_TRY(read_display(index, stream, interrupt, error));
    return vt_index_count_from_start(index, error);
}
