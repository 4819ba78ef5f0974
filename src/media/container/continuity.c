#include "media/container/continuity.h"

#include <libavutil/avstring.h>
#include <libavutil/intreadwrite.h>

#include "base/util.h"

static const VtElementFormat *const formats[] = {&vt_matroska_elements, &vt_avi_elements, &vt_flv_elements,
                                                 &vt_asf_elements, &vt_ogg_elements};

static int64_t element_of(const VtElementFormat *format, VtWalk *walk, VtExtent packet) {
    return format->find_element ? format->find_element(walk, packet) : packet.position;
}

static VtContinuity walk_between(const VtElementFormat *format, VtWalk *walk, VtExtent packet,
                                 VtExtent next) {
    int64_t at = element_of(format, walk, packet), end = element_of(format, walk, next);
    if (at >= 0 && format->splits_packets && (end < 0 || !format->read_element(walk, end).step))
        return VT_BREAKS_AT_ONCE;
    if (at < 0 || end <= at)
        return VT_CONTINUOUS;
    VtElement first = format->read_element(walk, at);
    if (!first.step)
        return VT_BREAKS_AT_ONCE;
    bool is_adjacent = true;
    for (at += first.step; at < end; is_adjacent = false) {
        VtElement element = format->read_element(walk, at);
        if (!element.step)
            break;
        /* The demuxer has passed over a packet. */
        if (first.track && element.track == first.track)
            return VT_BREAKS_LATER;
        at += element.step;
    }
    if (at == end)
        return VT_CONTINUOUS;
    return format->is_unframed && is_adjacent ? VT_BREAKS_AT_ONCE : VT_BREAKS_LATER;
}

enum { ZEROED_BYTES = sizeof(uint64_t), LONGEST_HEADER = 16 };

static bool is_zeroed(VtWalk *walk, int64_t position) {
    uint8_t data[ZEROED_BYTES];
    vt_peek(walk, position, data, sizeof data);
    return AV_RN64(data) == 0;
}

/* Returns true if the bytes from here on, which are no element, were merely appended to the file or left
 * empty. */
static bool is_trailer(const VtElementFormat *format, VtWalk *walk, int64_t position) {
    bool begins_with_zeros = is_zeroed(walk, position);
    if (begins_with_zeros && is_zeroed(walk, position - ZEROED_BYTES))
        return false;
    return (begins_with_zeros && is_zeroed(walk, walk->file_size - ZEROED_BYTES)) ||
           (format->find_end && position >= format->find_end(walk));
}

/* Follows the file from its last packet to its end. One that is cut short is not broken. No later packet
 * could show a loss, so any break is held against the last. */
static VtContinuity check_last(const VtElementFormat *format, VtWalk *walk, VtExtent packet) {
    enum { MAX_ELEMENTS = 256 };
    int64_t at = element_of(format, walk, packet);
    if (at < 0)
        return VT_CONTINUOUS;
    VtElement last = format->read_element(walk, at);
    if (!last.step)
        return VT_BREAKS_AT_ONCE;
    at += last.step;
    for (int seen = 0; format->is_unframed && seen < MAX_ELEMENTS && at + LONGEST_HEADER <= walk->file_size;
         seen++) {
        VtElement element = format->read_element(walk, at);
        if (!element.step)
            return is_trailer(format, walk, at) ? VT_CONTINUOUS : VT_BREAKS_AT_ONCE;
        at += element.step;
        if (element.ends_packets || at > walk->file_size)
            break;
        if (last.track && element.track == last.track)
            return VT_BREAKS_AT_ONCE;
    }
    return VT_CONTINUOUS;
}

static VtWalk walk_of(VtDemuxer *demuxer, VtError *error) {
    return (VtWalk){
        .demuxer = demuxer, .file_size = vt_source_size(demuxer->read_ahead.source), .error = error};
}

/* Returns NULL for a format that cannot be followed. */
static const VtElementFormat *format_of(const VtDemuxer *demuxer) {
    for (size_t i = 0; i < VT_COUNT_OF(formats); i++)
        if (strcmp(formats[i]->name, demuxer->format->iformat->name) == 0)
            return formats[i];
    return NULL;
}

VtStatus vt_check_continuity(VtDemuxer *demuxer, VtExtent packet, VtExtent next, VtContinuity *result,
                             VtError *error) {
    const VtElementFormat *format = format_of(demuxer);
    VtWalk walk = walk_of(demuxer, error);
    *result = VT_CONTINUOUS;
    if (format && packet.position >= 0)
        *result = next.size ? walk_between(format, &walk, packet, next) : check_last(format, &walk, packet);
    return walk.status;
}

VtStatus vt_check_what_follows(VtDemuxer *demuxer, VtExtent packet, int64_t end, VtContinuity *result,
                               VtError *error) {
    const VtElementFormat *format = format_of(demuxer);
    *result = VT_CONTINUOUS;
    if (!format || !format->is_unframed || packet.position < 0)
        return VT_OK;
    VtWalk walk = walk_of(demuxer, error);
    int64_t at = element_of(format, &walk, packet);
    int64_t next = at >= 0 ? at + format->read_element(&walk, at).step : end;
    if (next + LONGEST_HEADER <= end && !format->read_element(&walk, next).step)
        *result = VT_BREAKS_AT_ONCE;
    return walk.status;
}

/* A whole AVI file has the size that it claims, or at least ends with an entry of its index. */
static bool is_cut_short(VtWalk *walk) {
    enum { RIFF_HEADER_BYTES = 8, INDEX_ENTRY_BYTES = 16 };
    uint8_t riff[RIFF_HEADER_BYTES], stream_number[2];
    vt_peek(walk, 0, riff, sizeof riff);
    vt_peek(walk, walk->file_size - INDEX_ENTRY_BYTES, stream_number, sizeof stream_number);
    return walk->file_size < RIFF_HEADER_BYTES + (int64_t)AV_RL32(riff + 4) &&
           !(av_isdigit(stream_number[0]) && av_isdigit(stream_number[1]));
}

VtStatus vt_count_lost_frames(VtDemuxer *demuxer, int64_t last_dts, int64_t *count, VtError *error) {
    *count = -1;
    if (strcmp(demuxer->format->iformat->name, vt_avi_elements.name) != 0)
        return VT_OK;
    /* The DTS counts the chunks, including the empty ones that repeat a picture. */
    int64_t claimed = demuxer->format->streams[demuxer->stream_index]->nb_frames;
    VtWalk walk = walk_of(demuxer, error);
    *count = last_dts >= 0 && last_dts < claimed - 1 && !is_cut_short(&walk) ? claimed - 1 - last_dts : 0;
    return walk.status;
}
