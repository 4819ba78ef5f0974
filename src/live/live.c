#include "live/live.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/sync.h"
#include "base/util.h"
#include "live/clock.h"

enum { FRAMES_AHEAD = 2, MAX_THREADS = 16 };

struct VtLive {
    /* These belong to the thread until it has been joined. */
    VtPlayer player;
    VtLiveClock clock;
    VtVideoStream shown; /* Only what says how to display a frame is valid. */

    pthread_t thread;
    bool has_thread, drops_late;
    unsigned fork_generation;
    atomic_bool is_closed;
    VtLiveDisplay display;

    /* The mutex guards the rest. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    VtLiveFrame *queue;
    size_t queued, queue_capacity, most_queued;
    bool has_ended;
    VtError failure;
};

/* ---- The queue. Its user holds the mutex ---- */

static void remove_oldest(VtLive *live, size_t count) {
    live->queued -= count;
    if (count > 0)
        memmove(live->queue, live->queue + count, live->queued * sizeof *live->queue);
}

static void drop_all_but(VtLive *live, size_t kept) {
    size_t count = live->queued > kept ? live->queued - kept : 0;
    for (size_t i = 0; i < count; i++)
        vt_raw_frame_free(live->queue[i].raw);
    remove_oldest(live, count);
    if (!live->is_closed)
        live->player.counts.dropped_late += (int64_t)count;
}

static bool enqueue(VtLive *live, VtLiveFrame frame) {
    if (live->drops_late)
        drop_all_but(live, live->most_queued - 1);
    while (live->queued >= live->most_queued && !live->is_closed)
        pthread_cond_wait(&live->changed, &live->mutex);
    VtLiveFrame *queue =
        vt_array_reserve(live->queue, &live->queue_capacity, live->queued + 1, sizeof *queue);
    if (!queue)
        return false;
    live->queue = queue;
    queue[live->queued++] = frame;
    pthread_cond_broadcast(&live->changed);
    return true;
}

/* ---- The thread ---- */

/* Where the container and the bitstream both say something, the container wins. */
static void settle_display(VtLive *live, const AVFrame *frame) {
    VtVideoStream *shown = &live->shown;
    const VtDisplayMetadata *metadata = &live->player.headers.display;
    *shown = live->player.feed.input.stream;
    vt_video_stream_orient(shown, metadata->matrix);
    if (shown->info.peak_nits <= 0)
        shown->info.peak_nits = vt_peak_nits(metadata->mastering_nits, metadata->content_nits);
    VtPictureInfo picture;
    vt_frame_describe(&picture, frame, shown);
    vt_video_stream_set_size(shown, frame->width, frame->height, picture.log2_chroma_x,
                             picture.log2_chroma_y);
    live->display = (VtLiveDisplay){shown->info.width, shown->info.height, picture.aspect_num,
                                    picture.aspect_den, shown->orientation.transposed};
}

static VtStatus hand_over(VtLive *live, const AVFrame *frame, VtError *error) {
    AVFrame *adjusted = vt_frame_adjusted(frame, &live->shown);
    VtRawFrame *raw = adjusted ? vt_raw_frame_new(adjusted, &live->shown) : NULL;
    av_frame_free(&adjusted);
    const VtLiveClock *clock = &live->clock;
    pthread_mutex_lock(&live->mutex);
    bool is_queued =
        raw && enqueue(live, (VtLiveFrame){raw, clock->index, clock->seconds, clock->duration_seconds});
    pthread_mutex_unlock(&live->mutex);
    if (is_queued)
        return VT_OK;
    vt_raw_frame_free(raw);
    return vt_fail_memory(error);
}

static VtStatus play(VtLive *live, AVFrame *frame, VtError *error) {
    for (;;) {
        VtPlace place;
        VT_TRY(vt_player_next(&live->player, frame, &place, error));
        if (!frame->buf[0])
            return VT_OK;
        if (place.index == 0)
            settle_display(live, frame);
        if (vt_live_clock_advance(&live->clock, &place))
            VT_TRY(hand_over(live, frame, error));
    }
}

static void *run(void *argument) {
    VtLive *live = argument;
    VtError error = {0};
    AVFrame *frame = av_frame_alloc();
    VtStatus status = frame ? play(live, frame, &error) : vt_fail_memory(&error);
    av_frame_free(&frame);
    pthread_mutex_lock(&live->mutex);
    live->has_ended = true;
    if (status != VT_OK)
        live->failure = error;
    pthread_cond_broadcast(&live->changed);
    pthread_mutex_unlock(&live->mutex);
    return NULL;
}

/* ---- Callers ---- */

static bool is_closed(void *opaque) { return ((VtLive *)opaque)->is_closed; }

static VtStatus start(VtLive *live, const VtLiveOptions *options, VtError *error) {
    VtFeed *feed = &live->player.feed;
    feed->input.interrupt = (VtInterrupt){is_closed, live};
    feed->input.max_pixels = options->max_pixels;
    feed->input.pipe.descriptor = fcntl(options->descriptor, F_DUPFD_CLOEXEC, 0);
    if (feed->input.pipe.descriptor < 0)
        return vt_fail_system(error, errno);
    VT_TRY(vt_pipe_append(&feed->input.pipe, options->prefix, options->prefix_size, error));
    if (options->format) {
        VtLiveFormat format;
        VT_TRY(vt_live_format_named(&format, options->format, error));
        vt_feed_set_format(feed, format);
    }
    live->has_thread = vt_thread_start(&live->thread, run, live);
    return live->has_thread ? VT_OK : vt_fail_system(error, EAGAIN);
}

VtStatus vt_live_open(VtLive **result, const VtLiveOptions *options, VtError *error) {
    VtLive *live = *result = calloc(1, sizeof *live);
    if (!live)
        return vt_fail_memory(error);
    live->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    live->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    live->fork_generation = vt_fork_generation();
    live->drops_late = options->drops_late;
    live->most_queued = options->drops_late ? 1 : FRAMES_AHEAD;
    live->clock.wanted_fps = options->fps;
    live->player.threads = VT_MIN(options->threads ? options->threads : vt_cpu_count(), MAX_THREADS);
    VtStatus status = start(live, options, error);
    if (status != VT_OK) {
        vt_live_free(live);
        *result = NULL;
    }
    return status;
}

static bool is_forked(const VtLive *live) { return live->fork_generation != vt_fork_generation(); }

VtStatus vt_live_take(VtLive *live, VtLiveFrame *frames, size_t most, size_t *count,
                      const VtInterrupt *interrupt, VtError *error) {
    *count = 0;
    if (is_forked(live))
        return vt_fail(error, VT_ERROR_ARGUMENT,
                       "a live stream can be read only by the process that opened it");
    VtStatus status = VT_OK;
    pthread_mutex_lock(&live->mutex);
    if (live->drops_late) {
        live->most_queued = most;
        drop_all_but(live, most);
    }
    while (status == VT_OK && !live->queued && !live->has_ended && !live->is_closed) {
        vt_wait_briefly(&live->changed, &live->mutex);
        pthread_mutex_unlock(&live->mutex);
        status = vt_poll(interrupt, error);
        pthread_mutex_lock(&live->mutex);
    }
    if (status == VT_OK && !live->is_closed) {
        *count = VT_MIN(live->queued, most);
        for (size_t i = 0; i < *count; i++)
            frames[i] = live->queue[i];
        remove_oldest(live, *count);
        pthread_cond_broadcast(&live->changed);
        if (*count == 0) {
            *error = live->failure;
            status = live->failure.status;
        }
    }
    pthread_mutex_unlock(&live->mutex);
    return status;
}

VtLiveDisplay vt_live_display(const VtLive *live) { return live->display; }

const VtLiveCounts *vt_live_counts(const VtLive *live) { return &live->player.counts; }

void vt_live_close(VtLive *live) {
    /* A forked child lacks the thread, which may have been changing anything. */
    if (is_forked(live) || atomic_exchange(&live->is_closed, true))
        return;
    pthread_mutex_lock(&live->mutex);
    pthread_cond_broadcast(&live->changed);
    pthread_mutex_unlock(&live->mutex);
    if (live->has_thread)
        pthread_join(live->thread, NULL);
    if (live->player.feed.input.pipe.descriptor >= 0)
        close(live->player.feed.input.pipe.descriptor);
    vt_player_clear(&live->player);
    pthread_mutex_lock(&live->mutex);
    drop_all_but(live, 0);
    pthread_mutex_unlock(&live->mutex);
}

void vt_live_free(VtLive *live) {
    if (!live || is_forked(live))
        return;
    vt_live_close(live);
    free(live->queue);
    free(live);
}
