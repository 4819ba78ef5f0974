#include "live/fragments.h"

#include <libavutil/avstring.h>
#include <libavutil/intreadwrite.h>

#include "base/util.h"

enum { TYPE_OFFSET = 4, LARGE_HEADER_BYTES = 16 };
enum { SIZE_TO_THE_END = 0, SIZE_FOLLOWS = 1 };

static uint32_t type_at(const VtPipe *pipe, int64_t box) {
    return AV_RB32(vt_pipe_at(pipe, box) + TYPE_OFFSET);
}

VtStatus vt_fragments_open(VtFragments *fragments, VtLiveInput *input, VtError *error) {
    const VtPipe *pipe = &input->pipe;
    for (int64_t at = 0, size;; at += size) {
        VT_TRY(vt_input_receive(input, at + VT_BOX_HEADER_BYTES, error));
        if (at + VT_BOX_HEADER_BYTES > pipe->end)
            return VT_OK;
        size = AV_RB32(vt_pipe_at(pipe, at));
        if (type_at(pipe, at) == VT_BOX_TYPE('m', 'd', 'a', 't'))
            return vt_fail(
                error, VT_ERROR_OPEN,
                "it is an MP4 whose index (moov) is at the end, so it cannot be read forwards; give "
                "the whole file to VideoDecoder, or send fragmented MP4 or MPEG-TS");
        if (type_at(pipe, at) == VT_BOX_TYPE('m', 'o', 'o', 'f'))
            return vt_fail(
                error, VT_ERROR_OPEN,
                "it begins with a fragment of an MP4; its initialisation segment (moov) must come first");
        if (size < VT_BOX_HEADER_BYTES)
            return VT_OK;
        if (type_at(pipe, at) != VT_BOX_TYPE('m', 'o', 'o', 'v'))
            continue;
        VT_TRY(vt_input_receive(input, at + size, error));
        fragments->header_size = fragments->next_box = VT_MIN(at + size, pipe->end);
        fragments->header = av_memdup(vt_pipe_at(pipe, 0), (size_t)fragments->header_size);
        return fragments->header ? VT_OK : vt_fail_memory(error);
    }
}

/* Returns the size of the box, or 0 if these bytes begin none. */
static int64_t size_of_box(const uint8_t *box) {
    static const char types[] = "moof,mdat,styp,sidx,ssix,emsg,prft,mfra,free,skip,wide,uuid,meta,udta,ftyp";
    char type[5] = {0};
    memcpy(type, box + TYPE_OFFSET, 4);
    uint64_t size = AV_RB32(box) == SIZE_FOLLOWS ? AV_RB64(box + VT_BOX_HEADER_BYTES) : AV_RB32(box);
    if (!av_match_name(type, types) || size > VT_MAX_POSITION)
        return 0;
    return size == SIZE_TO_THE_END ? VT_MAX_POSITION : size >= VT_BOX_HEADER_BYTES ? (int64_t)size : 0;
}

int64_t vt_fragments_follow(VtFragments *fragments, const VtPipe *pipe) {
    while (fragments->header && !fragments->is_broken && fragments->next_box >= pipe->discarded_before &&
           fragments->next_box + LARGE_HEADER_BYTES <= pipe->end) {
        int64_t size = size_of_box(vt_pipe_at(pipe, fragments->next_box));
        fragments->is_broken = size == 0;
        fragments->last_box = size ? fragments->next_box : fragments->last_box;
        fragments->next_box += size;
    }
    return fragments->is_broken ? fragments->next_box : VT_NOT_FOUND;
}

VtStatus vt_fragments_find(VtLiveInput *input, int64_t from, int64_t *position, VtError *error) {
    static const char signature[] = "moof\0\0\0\x10mfhd";
    const VtPipe *pipe = &input->pipe;
    from += TYPE_OFFSET;
    while ((*position = vt_pipe_find(pipe, signature, sizeof signature - 1, from)) == VT_NOT_FOUND) {
        if (pipe->has_ended)
            return VT_OK;
        from = VT_MAX(from, pipe->end - (int64_t)sizeof signature);
        VT_TRY(vt_input_receive(input, pipe->end + 1, error));
    }
    *position -= TYPE_OFFSET;
    return VT_OK;
}

/* A fragment may give its samples' positions from the start of the stream, with its own as the base. Those
 * count the bytes that were lost. */
static VtStatus restore_position(VtLiveInput *input, int64_t *position, VtError *error) {
    enum {
        TFHD = 32,
        LAST_FLAGS_BYTE = TFHD + 11,
        BASE_DATA_OFFSET = TFHD + 16,
        BASE_DATA_OFFSET_PRESENT = 1
    };
    VtPipe *pipe = &input->pipe;
    int64_t end = *position + BASE_DATA_OFFSET + (int64_t)sizeof(uint64_t);
    VT_TRY(vt_input_receive(input, end, error));
    if (end > pipe->end || type_at(pipe, *position + TFHD) != VT_BOX_TYPE('t', 'f', 'h', 'd'))
        return VT_OK;
    const uint8_t *fragment = vt_pipe_at(pipe, *position);
    uint64_t base = AV_RB64(fragment + BASE_DATA_OFFSET);
    if (fragment[LAST_FLAGS_BYTE] & BASE_DATA_OFFSET_PRESENT && base < VT_MAX_POSITION) {
        vt_pipe_restart_at(pipe, *position - (int64_t)base);
        *position = (int64_t)base;
    }
    return VT_OK;
}

/* The header may list samples of its own, which have long gone by. */
static void skip_listed_samples(VtDemuxer *demuxer, int64_t fragment) {
    AVStream *stream = demuxer->format->streams[demuxer->stream_index];
    int listed = 0;
    const AVIndexEntry *entry = avformat_index_get_entry(stream, 0);
    while (entry && entry->pos < fragment)
        entry = avformat_index_get_entry(stream, ++listed);
    if (entry && listed > 0)
        av_seek_frame(demuxer->format, demuxer->stream_index, entry->timestamp, AVSEEK_FLAG_ANY);
}

VtStatus vt_fragments_resume(VtFragments *fragments, VtLiveInput *input, int64_t position,
                             VtDemuxer **demuxer, VtError *error) {
    if (fragments->is_broken && position > fragments->last_box) {
        VT_TRY(restore_position(input, &position, error));
        fragments->last_box = fragments->next_box = position;
        fragments->is_broken = false;
    }
    VtBytes header = {fragments->header, 0, fragments->header_size};
    vt_demuxer_free(*demuxer);
    VT_TRY(vt_demuxer_open_at_fragment(demuxer, input->stream.container->source, header, position,
                                       &input->interrupt, error));
    VT_TRY(vt_demuxer_select(*demuxer, input->stream.info.stream_index, input->stream.parameters, error));
    if ((unsigned)(*demuxer)->stream_index < (*demuxer)->format->nb_streams)
        skip_listed_samples(*demuxer, position);
    return VT_OK;
}

void vt_fragments_clear(VtFragments *fragments) { av_free(fragments->header); }
