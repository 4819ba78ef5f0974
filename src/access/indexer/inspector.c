#include "access/indexer/inspector.h"

#include <limits.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "media/ffmpeg/log.h"

/* FFmpeg's parser would unescape whole slices, although it needs only their headers. So it is given only this
 * much of one. */
enum { SLICE_HEAD_SIZE = 512 };

VtStatus vt_inspector_init(VtInspector *inspector, const VtVideoStream *stream, VtError *error) {
    *inspector = (VtInspector){0};
    enum AVCodecID codec = stream->parameters->codec_id;
    vt_parser_init(&inspector->headers, stream->parameters);
    if (!vt_codec_has_picture_order_count(codec))
        return VT_OK;
    inspector->parser = av_parser_init((int)codec);
    inspector->context = vt_quiet_context(NULL, stream->parameters);
    if (!inspector->parser || !inspector->context)
        return vt_fail_memory(error);
    inspector->parser->flags |= PARSER_FLAG_COMPLETE_FRAMES;
    return VT_OK;
}

void vt_inspector_clear(VtInspector *inspector) {
    av_parser_close(inspector->parser);
    avcodec_free_context(&inspector->context);
    free(inspector->head);
}

/* Copies a packet as far as the header of its first slice, and makes the copy a well-formed packet. Returns
 * its size, or -1 when out of memory. */
static int cut_head(VtInspector *inspector, const uint8_t *data, int size, int slice_offset) {
    int length_size = inspector->headers.length_size;
    int64_t length = length_size ? 0 : size;
    for (int i = length_size; i > 0; i--)
        length = length << 8 | data[slice_offset - i];
    length = VT_MIN(length, VT_MIN(size - slice_offset, SLICE_HEAD_SIZE));
    size_t total = (size_t)(slice_offset + length);
    uint8_t *head =
        vt_array_reserve(inspector->head, &inspector->head_capacity, total + AV_INPUT_BUFFER_PADDING_SIZE, 1);
    if (!head)
        return -1;
    inspector->head = head;
    memcpy(head, data, total);
    memset(head + total, 0, AV_INPUT_BUFFER_PADDING_SIZE);
    for (int i = 0; i < length_size; i++)
        head[slice_offset - 1 - i] = (uint8_t)(length >> (8 * i));
    return (int)total;
}

static VtStatus ask_parser(VtInspector *inspector, const uint8_t *data, int size, VtInspection *result,
                           VtError *error) {
    AVCodecParserContext *parser = inspector->parser;
    VtPacketInfo *info = &result->info;
    /* A packet without slices may still bring parameter sets. */
    int head_size = info->has_output ? cut_head(inspector, data, size, info->slice_offset) : size;
    if (head_size < 0)
        return vt_fail_memory(error);
    uint8_t *ignored;
    int ignored_size;
    parser->output_picture_number = INT_MIN;
    av_parser_parse2(parser, inspector->context, &ignored, &ignored_size,
                     info->has_output ? inspector->head : data, head_size, AV_NOPTS_VALUE, AV_NOPTS_VALUE,
                     -1);
    inspector->epoch += info->is_idr;
    /* FFmpeg may find a picture where we see none, because some muxers put several NAL units behind one
     * length. */
    info->is_irregular |= !info->has_output;
    if (parser->output_picture_number == INT_MIN)
        return VT_OK;
    result->display_order = inspector->epoch * ((int64_t)1 << 32) + parser->output_picture_number;
    /* HEVC's fields are decoded and output as pictures of their own. */
    result->is_field = inspector->headers.codec == AV_CODEC_ID_H264 &&
                       (parser->picture_structure == AV_PICTURE_STRUCTURE_TOP_FIELD ||
                        parser->picture_structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD);
    info->is_irregular |= info->pictures != (result->is_field ? 2 : 1);
    info->width = parser->width;
    info->height = parser->height;
    return VT_OK;
}

VtStatus vt_inspect(VtInspector *inspector, const uint8_t *data, int size, int whole_size,
                    VtInspection *result, VtError *error) {
    *result =
        (VtInspection){vt_parse_packet(&inspector->headers, data, size, whole_size), VT_UNKNOWN_ORDER, false};
    if (result->info.is_malformed)
        return VT_OK;
    if (inspector->parser)
        return ask_parser(inspector, data, size, result, error);
    /* Each I or P picture comes last in an epoch of its own. The B-pictures that follow it fill that epoch
     * from the start. */
    if (!result->info.is_b_picture) {
        inspector->epoch++;
        inspector->within_epoch = 0;
    }
    result->display_order = inspector->epoch * ((int64_t)1 << 32) +
                            (result->info.is_b_picture ? inspector->within_epoch++ : INT32_MAX);
    return VT_OK;
}
