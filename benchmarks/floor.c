/* The floor: the least that any reader built on this libavcodec has to do. It opens a decoder, sends it only
 * the packets that the wanted frames need, which are in memory already, converts nothing, and writes the
 * result's size once into warm memory. It shares no code with vidtensor, and expects an ordinary MP4. */
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <malloc.h>
#include <stdbool.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef struct Entry {
    AVPacket *packet;
    bool referenced, wanted, sent, starts_run;
} Entry;

typedef struct Floor {
    AVFormatContext *format;
    const AVCodecParameters *parameters;
    Entry *entries; /* in decoding order; each packet's pts is replaced by its number */
    int *by_frame;
    int count;
} Floor;

Floor *floor_open(const char *path, int stream);
int floor_choose(Floor *floor, const int *frames, int count);
int floor_decode(const Floor *floor, int flush_between_runs);
void floor_write(uint8_t *data, size_t size, int streaming);

static AVCodecContext *open_decoder(const Floor *floor, enum AVDiscard skip) {
    const AVCodec *codec = avcodec_find_decoder(floor->parameters->codec_id);
    AVCodecContext *context = avcodec_alloc_context3(codec);
    if (!context || avcodec_parameters_to_context(context, floor->parameters) < 0)
        abort();
    context->thread_count = 1;
    context->skip_frame = skip;
    if (avcodec_open2(context, codec, NULL) < 0)
        abort();
    return context;
}

/* Sends a packet, or drains, and returns how many wanted frames came out. */
static int step(const Floor *floor, AVCodecContext *context, const AVPacket *packet, AVFrame *frame,
                bool mark) {
    int wanted = 0;
    avcodec_send_packet(context, packet);
    while (avcodec_receive_frame(context, frame) >= 0) {
        Entry *entry = &floor->entries[frame->pts];
        entry->referenced |= mark;
        wanted += entry->wanted;
    }
    return wanted;
}

/* A frame is a reference if it still comes out when the decoder is told to skip non-reference frames. */
static void find_references(Floor *floor) {
    AVCodecContext *context = open_decoder(floor, AVDISCARD_NONREF);
    AVFrame *frame = av_frame_alloc();
    for (int i = 0; i <= floor->count; i++)
        step(floor, context, i < floor->count ? floor->entries[i].packet : NULL, frame, true);
    av_frame_free(&frame);
    avcodec_free_context(&context);
}

static void number_frames(Floor *floor) {
    for (int i = 0; i < floor->count; i++) {
        int at = i;
        for (; at > 0 && floor->entries[floor->by_frame[at - 1]].packet->pts > floor->entries[i].packet->pts;
             at--)
            floor->by_frame[at] = floor->by_frame[at - 1];
        floor->by_frame[at] = i;
    }
    for (int i = 0; i < floor->count; i++)
        floor->entries[i].packet->pts = i;
}

static AVPacket *copy_of(const AVPacket *packet) {
    AVPacket *copy = av_packet_clone(packet);
    if (!copy)
        abort();
    return copy;
}

/* It lives as long as the process, and aborts on failure. */
Floor *floor_open(const char *path, int stream) {
    /* Freed memory stays with the process, so that the decoder's frames cost no page faults either. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    av_log_set_level(AV_LOG_ERROR);
    Floor *floor = calloc(1, sizeof *floor);
    if (!floor || avformat_open_input(&floor->format, path, NULL, NULL) < 0 ||
        avformat_find_stream_info(floor->format, NULL) < 0)
        abort();
    floor->parameters = floor->format->streams[stream]->codecpar;
    size_t most = (size_t)floor->format->streams[stream]->nb_frames;
    floor->entries = calloc(most, sizeof *floor->entries);
    floor->by_frame = calloc(most, sizeof *floor->by_frame);
    AVPacket *packet = av_packet_alloc();
    if (!floor->entries || !floor->by_frame || !packet)
        abort();
    int count = 0;
    for (; (size_t)count < most && av_read_frame(floor->format, packet) >= 0; av_packet_unref(packet))
        if (packet->stream_index == stream)
            floor->entries[count++].packet = copy_of(packet);
    av_packet_free(&packet);
    floor->count = count;
    number_frames(floor);
    find_references(floor);
    return floor;
}

static bool is_key_for(const Floor *floor, int packet, int frame) {
    bool key = floor->entries[packet].packet->flags & AV_PKT_FLAG_KEY;
    for (int later = frame + 1; key && later < floor->count && later < frame + 32; later++)
        key = floor->by_frame[later] != packet; /* A leading picture needs the previous keyframe. */
    return key;
}

/* Chooses the packets for these frames, and returns how many. */
int floor_choose(Floor *floor, const int *frames, int count) {
    for (int i = 0; i < floor->count; i++)
        floor->entries[i].wanted = floor->entries[i].sent = floor->entries[i].starts_run = false;
    for (int i = 0; i < count; i++) {
        int packet = floor->by_frame[frames[i]];
        floor->entries[packet].wanted = floor->entries[packet].sent = true;
        for (; packet > 0 && !is_key_for(floor, packet, frames[i]); packet--)
            floor->entries[packet - 1].sent = true;
    }
    int sent = 0;
    for (int i = floor->count - 1; i >= 0; i--) {
        Entry *entry = &floor->entries[i];
        entry->starts_run = entry->sent && i > 0 && !entry[-1].sent;
        entry->sent = entry->sent && (entry->wanted || entry->referenced);
        sent += entry->sent;
    }
    return sent;
}

/* Returns how many of the wanted frames came out. */
int floor_decode(const Floor *floor, int flush_between_runs) {
    AVCodecContext *context = open_decoder(floor, AVDISCARD_DEFAULT);
    AVFrame *frame = av_frame_alloc();
    int wanted = 0;
    bool used = false;
    for (int i = 0; i < floor->count; i++) {
        const Entry *entry = &floor->entries[i];
        if (entry->starts_run && used && flush_between_runs) {
            wanted += step(floor, context, NULL, frame, false);
            avcodec_flush_buffers(context);
        }
        if (entry->sent)
            wanted += step(floor, context, entry->packet, frame, false);
        used |= entry->sent;
    }
    wanted += step(floor, context, NULL, frame, false);
    av_frame_free(&frame);
    avcodec_free_context(&context);
    return wanted;
}

/* `data` is 16-byte aligned. */
void floor_write(uint8_t *data, size_t size, int streaming) {
    size_t done = 0;
#ifdef __SSE2__
    for (; streaming && done + 16 <= size; done += 16)
        _mm_stream_si128((__m128i *)(data + done), _mm_set1_epi8(1));
    _mm_sfence();
#else
    (void)streaming;
#endif
    memset(data + done, 1, size - done);
}
