#include "media/container/saved_stream.h"

#include <string.h>

#include "base/hash.h"
#include "base/util.h"

/* This changes whenever the fields do, or what is read into them. Streams that were saved before are then
 * read from their files again. */
enum { REVISION = 1 };
enum { HASHED_BYTES = 16 << 10, MAX_NAME_BYTES = 32, MAX_STREAM_INDEX = 1000, MAX_CROP = 1 << 16 };
enum { MAX_FIELD_BYTES = 512 }; /* The fields fit in this, and the extradata follows them. */

/* What is saved beside a stream's own fields. */
typedef struct Origin {
    uint64_t build, hash;
    int64_t position; /* The hashed bytes begin here. */
    int32_t is_best_stream;
    char format_name[MAX_NAME_BYTES];
} Origin;

/* One list of the fields serves both directions, as a cursor either writes them or reads them. */
typedef struct Cursor {
    VtSavedStream bytes;
    size_t at;
    bool writes;
} Cursor;

static void transfer(Cursor *cursor, void *field, size_t size) {
    if (size > 0 && cursor->at + size <= cursor->bytes.size) {
        uint8_t *bytes = cursor->bytes.data + cursor->at;
        memcpy(cursor->writes ? bytes : field, cursor->writes ? field : bytes, size);
    }
    cursor->at += size;
}

#define TRANSFER(field) transfer(cursor, &(field), sizeof(field))

static void transfer_flag(Cursor *cursor, bool *flag) {
    uint8_t byte = *flag;
    TRANSFER(byte);
    *flag = byte != 0;
}

static void transfer_origin(Cursor *cursor, Origin *origin) {
    TRANSFER(origin->build);
    TRANSFER(origin->hash);
    TRANSFER(origin->position);
    TRANSFER(origin->is_best_stream);
    TRANSFER(origin->format_name);
}

static void transfer_stream(Cursor *cursor, VtVideoStream *stream) {
    VtStreamInfo *info = &stream->info;
    TRANSFER(stream->aspect);
    TRANSFER(stream->track_id);
    TRANSFER(stream->crop);
    TRANSFER(stream->orientation);
    TRANSFER(stream->file_end_seconds);
    TRANSFER(info->stream_index);
    TRANSFER(info->rotation_degrees);
    TRANSFER(info->peak_nits);
    TRANSFER(info->time_base_num);
    TRANSFER(info->time_base_den);
    TRANSFER(info->bit_rate);
    TRANSFER(info->header_frames);
    TRANSFER(info->header_fps);
    TRANSFER(info->header_begin_seconds);
    TRANSFER(info->header_duration_seconds);
    transfer_flag(cursor, &info->has_rotation);
    transfer_flag(cursor, &info->mirrored);
    transfer_flag(cursor, &info->is_transposed);
    transfer_flag(cursor, &info->is_tagged_hdr);
}

static void transfer_parameters(Cursor *cursor, AVCodecParameters *parameters) {
    TRANSFER(parameters->codec_id);
    TRANSFER(parameters->codec_tag);
    TRANSFER(parameters->format);
    TRANSFER(parameters->bit_rate);
    TRANSFER(parameters->bits_per_coded_sample);
    TRANSFER(parameters->bits_per_raw_sample);
    TRANSFER(parameters->profile);
    TRANSFER(parameters->level);
    TRANSFER(parameters->width);
    TRANSFER(parameters->height);
    TRANSFER(parameters->sample_aspect_ratio);
    TRANSFER(parameters->field_order);
    TRANSFER(parameters->color_range);
    TRANSFER(parameters->color_primaries);
    TRANSFER(parameters->color_trc);
    TRANSFER(parameters->color_space);
    TRANSFER(parameters->chroma_location);
    TRANSFER(parameters->video_delay);
}

static uint64_t this_build(void) {
    const char *configuration = avformat_configuration();
    unsigned versions[] = {REVISION, avformat_version(), avcodec_version(), avutil_version()};
    return vt_hash(vt_hash(0, versions, sizeof versions), configuration, strlen(configuration));
}

static VtStatus hash_description(VtSource *source, int64_t position, uint64_t *hash, VtError *error) {
    uint8_t bytes[HASHED_BYTES];
    int64_t got;
    VT_TRY(vt_source_read(source, bytes, position, sizeof bytes, &got, error));
    *hash = vt_hash(0, bytes, (size_t)got);
    return VT_OK;
}

VtStatus vt_video_stream_save(const VtVideoStream *stream, VtSavedStream *saved, VtError *error) {
    const VtContainer *container = stream->container;
    int best = -1;
    VtError no_best;
    vt_container_choose_video(container, -1, &best, &no_best);
    Origin origin = {.build = this_build(),
                     .position = stream->header_position,
                     .is_best_stream = best == stream->info.stream_index};
    const char *names = container->format->name;
    memcpy(origin.format_name, names, VT_MIN(strcspn(names, ","), sizeof origin.format_name - 1));
    VT_TRY(hash_description(container->source, origin.position, &origin.hash, error));

    VtVideoStream fields = *stream;
    AVCodecParameters parameters = *stream->parameters;
    uint32_t room = MAX_FIELD_BYTES + (uint32_t)parameters.extradata_size;
    Cursor cursor = {.bytes = {malloc(room), room}, .writes = true};
    if (!cursor.bytes.data)
        return vt_fail_memory(error);
    transfer_origin(&cursor, &origin);
    transfer_stream(&cursor, &fields);
    transfer_parameters(&cursor, &parameters);
    transfer(&cursor, parameters.extradata, (size_t)parameters.extradata_size);
    *saved = (VtSavedStream){cursor.bytes.data, (uint32_t)cursor.at};
    return VT_OK;
}

/* Returns false if another build wrote it. */
static bool read_origin(Cursor *cursor, Origin *origin) {
    *origin = (Origin){0};
    transfer_origin(cursor, origin);
    origin->format_name[sizeof origin->format_name - 1] = '\0';
    return origin->build == this_build() && origin->position >= 0 && origin->position < VT_MAX_POSITION;
}

VtSpan vt_saved_stream_span(VtSavedStream saved) {
    Origin origin;
    bool is_ours = read_origin(&(Cursor){.bytes = saved}, &origin);
    return is_ours ? (VtSpan){origin.position, origin.position + HASHED_BYTES} : (VtSpan){0};
}

static bool is_possible(const VtVideoStream *stream, const AVCodecParameters *parameters) {
    const AVCodec *decoder = avcodec_find_decoder(parameters->codec_id);
    VtCrop crop = stream->crop;
    VtOrientation orientation = stream->orientation;
    return decoder && decoder->type == AVMEDIA_TYPE_VIDEO &&
           (parameters->format == AV_PIX_FMT_NONE || av_pix_fmt_desc_get(parameters->format)) &&
           (unsigned)stream->info.stream_index < MAX_STREAM_INDEX && stream->info.time_base_num > 0 &&
           stream->info.time_base_den > 0 &&
           (unsigned)(crop.left | crop.top | crop.right | crop.bottom) < MAX_CROP &&
           (unsigned)(orientation.transposed | orientation.mirror_x | orientation.mirror_y) <= 1;
}

static VtStatus read_extradata(Cursor *cursor, AVCodecParameters *parameters, VtError *error) {
    size_t size = cursor->bytes.size - cursor->at;
    if (size == 0)
        return VT_OK;
    parameters->extradata = size < INT_MAX / 2 ? av_mallocz(size + AV_INPUT_BUFFER_PADDING_SIZE) : NULL;
    if (!parameters->extradata)
        return vt_fail_memory(error);
    parameters->extradata_size = (int)size;
    transfer(cursor, parameters->extradata, size);
    return VT_OK;
}

/* `*format` stays NULL if the bytes do not serve. */
static VtStatus read_stream(VtVideoStream *stream, AVCodecParameters *parameters,
                            const AVInputFormat **format, VtSource *source, VtSavedStream saved, int asked,
                            VtError *error) {
    Cursor cursor = {.bytes = saved};
    Origin origin;
    if (!read_origin(&cursor, &origin))
        return VT_OK;
    transfer_stream(&cursor, stream);
    transfer_parameters(&cursor, parameters);
    bool is_asked_for = asked < 0 ? origin.is_best_stream : asked == stream->info.stream_index;
    if (cursor.at > saved.size || !is_asked_for || !is_possible(stream, parameters))
        return VT_OK;
    uint64_t hash;
    VT_TRY(hash_description(source, origin.position, &hash, error));
    if (hash != origin.hash)
        return VT_OK;
    parameters->codec_type = AVMEDIA_TYPE_VIDEO;
    stream->header_position = origin.position;
    VT_TRY(vt_check_picture_size(parameters->width, parameters->height, stream->max_pixels, error));
    VT_TRY(read_extradata(&cursor, parameters, error));
    *format = av_find_input_format(origin.format_name);
    return VT_OK;
}

VtStatus vt_video_stream_restore(VtVideoStream *stream, VtContainer **result, VtSource *source,
                                 VtSavedStream saved, const VtVideoStreamOptions *options,
                                 VtDemuxerOptions demuxing, VtError *error) {
    *result = NULL;
    *stream = (VtVideoStream){.color_space = options->color_space,
                              .color_range = options->color_range,
                              .max_pixels = options->max_pixels};
    const AVInputFormat *format = NULL;
    AVCodecParameters *parameters = avcodec_parameters_alloc();
    VtStatus status =
        parameters ? read_stream(stream, parameters, &format, source, saved, options->stream_index, error)
                   : vt_fail_memory(error);
    int chosen = stream->info.stream_index;
    VtContainer *container = format ? malloc(sizeof *container) : NULL;
    VtStreamEntry *streams = container ? vt_array_new((size_t)chosen + 1, sizeof *streams) : NULL;
    if (!streams) {
        free(container);
        avcodec_parameters_free(&parameters);
        return format ? vt_fail_memory(error) : status;
    }
    streams[chosen] = (VtStreamEntry){.parameters = parameters,
                                      .time_base = {stream->info.time_base_num, stream->info.time_base_den}};
    *container = (VtContainer){.source = source,
                               .format = format,
                               .options = demuxing,
                               .streams = streams,
                               .stream_count = chosen + 1,
                               .selected = chosen};
    stream->container = *result = container;
    stream->parameters = parameters;
    stream->info.codec = avcodec_get_name(parameters->codec_id);
    stream->info.container = format->name;
    return VT_OK;
}
