/* Decodes videos from a pipe through the lower layer alone: source, container and codec. Nothing of the index
 * or of random access is linked. The ffmpeg and ffprobe programs give the expected pixels and timestamps. */
#include <libavutil/imgutils.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "check.h"
#include "media/codec/codec.h"
#include "media/container/video_stream.h"

typedef struct Clip {
    const char *path;
    int stream_index, frame_count, threads;
} Clip;

static const Clip clips[] = {
    {"tests/clips/odd/plain.ts", .frame_count = 60, .threads = 1},
    {"tests/clips/odd/plain.ts", .frame_count = 60, .threads = 3},
    {"tests/clips/odd/nocount.mkv", .frame_count = 60, .threads = 1},
    {"tests/clips/odd/still_first.mkv", .stream_index = 1, .frame_count = 60, .threads = 1},
    {"tests/clips/odd/recorder.webm", .frame_count = 60, .threads = 1},
    {"tests/clips/odd/odd.webm", .frame_count = 60, .threads = 2},
    {"tests/clips/odd/raw.h264", .frame_count = 60, .threads = 1},
    {"tests/clips/odd/fragmented.mp4", .frame_count = 60, .threads = 1},
};

/* ---- Child processes ---- */

/* A child process, and the pipe that it writes to. */
typedef struct Child {
    pid_t id;
    FILE *output;
    VtPipe *pipe;
} Child;

/* In the child, it returns an id of 0, and standard output is the pipe. */
static Child fork_with_pipe(void) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    Child child = {.id = fork()};
    CHECK(child.id >= 0);
    if (child.id == 0)
        CHECK(dup2(ends[1], STDOUT_FILENO) >= 0 && close(ends[0]) == 0);
    else
        child.output = fdopen(ends[0], "r");
    child.pipe = calloc(1, sizeof *child.pipe);
    CHECK(close(ends[1]) == 0 && (child.id == 0 || child.output) && child.pipe);
    child.pipe->descriptor = ends[0];
    return child;
}

static Child run(const char *const *command) {
    Child child = fork_with_pipe();
    if (child.id == 0) {
        execvp(command[0], (char *const *)command);
        _exit(1);
    }
    return child;
}

typedef enum Ending { CLOSES, STAYS_OPEN } Ending;

/* Sends a file in small pieces of random sizes. */
static Child send_file(const char *path, Ending ending) {
    Child child = fork_with_pipe();
    if (child.id != 0)
        return child;
    char piece[3000];
    FILE *file = fopen(path, "rb");
    CHECK(file);
    while (!feof(file) && !ferror(file)) {
        size_t size = fread(piece, 1, (size_t)random_in(1, sizeof piece), file);
        if (write(STDOUT_FILENO, piece, size) != (ssize_t)size)
            _exit(1);
    }
    if (ending == STAYS_OPEN)
        pause();
    _exit(0);
}

static void free_pipe(Child child) {
    vt_pipe_clear(child.pipe);
    free(child.pipe);
}

/* Checks that all of a child's output has been read, and that it succeeded. */
static void finish(Child child) {
    int status;
    CHECK(fgetc(child.output) == EOF && fclose(child.output) == 0);
    CHECK(waitpid(child.id, &status, 0) == child.id && status == 0);
    free_pipe(child);
}

static void stop(Child child) {
    CHECK(kill(child.id, SIGKILL) == 0 && waitpid(child.id, NULL, 0) == child.id &&
          fclose(child.output) == 0);
    free_pipe(child);
}

/* ---- A client of the lower layer ---- */

typedef struct Player {
    VtContainer *container;
    VtVideoStream stream;
    VtCodec codec;
    AVPacket *packet;
    AVFrame *frame;
} Player;

static VtStatus open_container(VtContainer **container, Child sender, const VtInterrupt *interrupt,
                               VtError *error) {
    VtSource *source;
    CHECK(vt_source_from_pipe(&source, sender.pipe, error) == VT_OK);
    CHECK(!vt_source_is_seekable(source) && lseek(fileno(sender.output), 0, SEEK_CUR) < 0);
    return vt_container_open(container, source, -1, vt_demuxer_defaults(), interrupt, error);
}

static void open_player(Player *player, Child sender, int threads) {
    *player = (Player){.packet = av_packet_alloc(), .frame = av_frame_alloc()};
    CHECK(player->packet && player->frame);
    CHECK_OK(open_container(&player->container, sender, NULL, &error));
    VtVideoStreamOptions options = vt_video_stream_defaults();
    CHECK_OK(vt_video_stream_select(&player->stream, player->container, &options, &error));
    VtCodecConfig config = vt_codec_config(player->stream.parameters);
    config.threads = threads;
    CHECK_OK(vt_codec_open(&player->codec, &config, &error));
}

static void close_player(Player *player) {
    av_frame_free(&player->frame);
    av_packet_free(&player->packet);
    vt_codec_close(&player->codec);
    vt_container_free(player->container);
}

/* Decodes the next frame. Returns false at the end. */
static bool next_frame(Player *player) {
    for (;;) {
        VtReceived received;
        CHECK_OK(vt_codec_receive(&player->codec, player->frame, &received, &error));
        CHECK(received != VT_RECEIVED_ERROR);
        if (received != VT_RECEIVED_NOTHING)
            return received == VT_RECEIVED_FRAME;
        CHECK_OK(vt_container_read(player->container, player->packet, NULL, &error));
        if (player->packet->size)
            CHECK(vt_codec_send(&player->codec, player->packet));
        else
            vt_codec_drain(&player->codec);
    }
}

/* ---- The checks ---- */

static void check_pixels(const AVFrame *frame, FILE *expected) {
    int size = av_image_get_buffer_size(frame->format, frame->width, frame->height, 1);
    CHECK(size > 0 && !vt_frame_is_corrupt(frame));
    uint8_t *ours = malloc(2 * (size_t)size);
    CHECK(ours);
    uint8_t *theirs = ours + size;
    CHECK(av_image_copy_to_buffer(ours, size, (const uint8_t *const *)frame->data, frame->linesize,
                                  frame->format, frame->width, frame->height, 1) == size);
    CHECK(fread(theirs, (size_t)size, 1, expected) == 1 && memcmp(ours, theirs, (size_t)size) == 0);
    free(ours);
}

/* A raw stream has no timestamps, and ffprobe prints N/A for it. */
static void check_pts(const AVFrame *frame, FILE *expected) {
    char line[32];
    CHECK(fgets(line, sizeof line, expected));
    CHECK(frame->pts == (strcmp(line, "N/A\n") == 0 ? AV_NOPTS_VALUE : strtoll(line, NULL, 10)));
}

static void check_clip(const Clip *clip) {
    char stream[16], map[16];
    (void)snprintf(stream, sizeof stream, "%d", clip->stream_index);
    (void)snprintf(map, sizeof map, "0:%d", clip->stream_index);
    // clang-format off
    Child pixels = run((const char *[]){"ffmpeg", "-nostdin", "-v", "fatal", "-i", clip->path, "-map", map,
                                        "-fps_mode", "passthrough", "-f", "rawvideo", "-", NULL});
    Child times = run((const char *[]){"ffprobe", "-v", "error", "-select_streams", stream, "-show_entries",
                                       "frame=pts", "-of", "default=nw=1:nk=1", clip->path, NULL});
    // clang-format on
    Child sender = send_file(clip->path, CLOSES);
    Player player;
    open_player(&player, sender, clip->threads);
    CHECK(player.stream.info.stream_index == clip->stream_index);
    int count = 0;
    for (; next_frame(&player); count++) {
        check_pixels(player.frame, pixels.output);
        check_pts(player.frame, times.output);
    }
    CHECK(count == clip->frame_count);

    /* The bytes that were played are not kept. */
    uint8_t byte;
    int64_t got;
    VtError failure;
    CHECK(vt_source_read(player.container->source, &byte, 0, 1, &got, &failure) == VT_ERROR_ARGUMENT);
    close_player(&player);
    finish(sender);
    finish(times);
    finish(pixels);
}

static void check_list_of_streams(void) {
    Child sender = send_file("tests/clips/cases/sound_first.ts", CLOSES);
    VtContainer *container;
    CHECK_OK(open_container(&container, sender, NULL, &error));
    int video;
    CHECK_OK(vt_container_choose_video(container, -1, &video, &error));
    CHECK(container->stream_count == 2 && container->streams[video].time_base.den == 90000);
    CHECK(container->streams[1 - video].parameters->codec_type == AVMEDIA_TYPE_AUDIO);
    vt_container_free(container);
    stop(sender);
}

/* Frames come out while the writer is still connected, and the wait for more can be interrupted. */
static void check_live_input(void) {
    Child sender = send_file("tests/clips/odd/plain.ts", STAYS_OPEN);
    Player player;
    open_player(&player, sender, 1);
    for (int i = 0; i < 50; i++)
        CHECK(next_frame(&player));
    int polls_left = 20;
    VtInterrupt interrupt = {stop_after_polls, &polls_left};
    VtError failure;
    VtStatus status;
    while ((status = vt_container_read(player.container, player.packet, &interrupt, &failure)) == VT_OK)
        CHECK(player.packet->size > 0);
    CHECK(status == VT_ERROR_CALLBACK);
    close_player(&player);
    stop(sender);
}

static void check_refusal(const char *path, const char *reason) {
    Child sender = send_file(path, CLOSES);
    VtContainer *container;
    VtError failure;
    CHECK(open_container(&container, sender, NULL, &failure) == VT_ERROR_OPEN && !container &&
          strstr(failure.message, reason));
    stop(sender);
}

int main(void) {
    /* A read that waits for ever must fail the test. */
    alarm(120);
    for (size_t i = 0; i < VT_COUNT_OF(clips); i++) {
        begin_case((int)i);
        check_clip(&clips[i]);
    }
    check_list_of_streams();
    check_live_input();
    check_refusal("tests/clips/odd/moov_last.mp4", "comes after its samples");
    check_refusal("tests/clips/damaged/empty.mp4", "empty");
    check_refusal("tests/clips/EXPECTED.tsv", "format");
    printf("forward-only: %zu clips match ffmpeg\n", VT_COUNT_OF(clips));
    return 0;
}
