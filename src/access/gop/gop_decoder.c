#include "access/gop/gop_decoder.h"

void vt_gop_decoder_init(VtGopDecoder *gop, const VtVideoStream *stream, const VtIndex *index,
                         VtCounters *counters, const VtGpu *gpu) {
    *gop = (VtGopDecoder){.index = index,
                          .tagged = vt_tagged_codec(stream, index, counters),
                          .reader = vt_packet_reader(stream, index)};
    gop->tagged.gpu = gpu;
    gop->tagged.outputs_all_frames = index->header.method != VT_METHOD_COUNTED;
    vt_parser_init(&gop->headers, stream->parameters);
}

void vt_gop_decoder_close_codec(VtGopDecoder *gop) {
    vt_gop_decoder_release_held(gop);
    av_frame_free(&gop->picture);
    if (gop->tagged.gpu && gop->tagged.codec.context && !gop->is_stale)
        vt_tagged_codec_close_to_pool(&gop->tagged);
    else
        vt_codec_close(&gop->tagged.codec);
    gop->position.valid = false;
}

void vt_gop_decoder_clear(VtGopDecoder *gop) {
    vt_gop_decoder_close_codec(gop);
    vt_packet_reader_clear(&gop->reader);
}

void vt_gop_decoder_after_fork(VtGopDecoder *gop) {
    if (gop->tagged.codec.config.threads > 1)
        vt_gop_decoder_init(gop, gop->tagged.stream, gop->index, gop->tagged.counters, NULL);
}

void vt_gop_decoder_release_held(VtGopDecoder *gop) {
    while (gop->held_count > 0)
        av_frame_free(&gop->held[--gop->held_count].picture);
}
