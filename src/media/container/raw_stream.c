#include "media/container/raw_stream.h"

#include <libavutil/avstring.h>

#include "base/util.h"
#include "media/bitstream/start_code.h"

enum { SEARCHED_BYTES = 8 << 20, PROBED_BYTES = 64 << 10, MAX_PROBES = 8 };

/* Returns true if a NAL unit with this first byte is an H.264 SPS or an HEVC VPS. */
static bool begins_parameter_sets(uint8_t header) {
    enum { H264_TYPE_MASK = 0x9F, H264_SPS = 7, HEVC_VPS = 32 << 1 };
    return (header & H264_TYPE_MASK) == H264_SPS || header == HEVC_VPS;
}

static const AVInputFormat *probe_from_parameter_sets(uint8_t *data, int size) {
    for (int at = 0, probes = 0; probes < MAX_PROBES && (at = vt_after_start_code(data, at, size)) < size;) {
        if (!begins_parameter_sets(data[at]))
            continue;
        probes++;
        int start = at - VT_START_CODE_PREFIX_BYTES;
        AVProbeData probe = {
            .filename = "", .buf = data + start, .buf_size = VT_MIN(size - start, PROBED_BYTES)};
        const AVInputFormat *format = av_probe_input_format(&probe, true);
        if (format && av_match_name(format->name, "h264,hevc"))
            return format;
    }
    return NULL;
}

VtStatus vt_probe_raw_stream(VtSource *source, const AVInputFormat **format, VtError *error) {
    *format = NULL;
    /* An archive or an unknown container may hold such a stream too, but does not begin with a start code. */
    uint8_t start[VT_START_CODE_PREFIX_BYTES + 2];
    int64_t size;
    VT_TRY(vt_source_read(source, start, 0, sizeof start, &size, error));
    if (vt_after_start_code(start, 0, (int)size) == size)
        return VT_OK;
    size = VT_MIN(vt_source_size(source), SEARCHED_BYTES);
    uint8_t *data = vt_array_new((size_t)size + AVPROBE_PADDING_SIZE, 1);
    VtStatus status = data ? vt_source_read(source, data, 0, size, &size, error) : vt_fail_memory(error);
    if (status == VT_OK)
        *format = probe_from_parameter_sets(data, (int)size);
    free(data);
    return status;
}
