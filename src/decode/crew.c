#include "decode/crew.h"

#include "base/error.h"
#include "base/sync.h"
#include "base/util.h"

typedef struct Handoff {
    size_t wanted;
    AVFrame *frame;
} Handoff;

/* What the lanes of one call share. */
typedef struct Shift {
    VtCrew *crew;
    const VtOrder *order;
    VtRun *runs;
    size_t run_count;
    int decoding_lanes, lanes, codec_threads;
    bool more_follows;
    atomic_bool failed;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    size_t next_run;
    int still_decoding, idle, handoff_count, running_threads;
    Handoff *handoffs; /* never more than there are idle lanes */
    VtError error;
} Shift;

typedef struct Worker {
    Shift *shift;
    VtLane *lane;
    int number;
    bool ran_last_run;
    const VtInterrupt *callers; /* only on the calling thread */
    VtInterrupt interrupt;
    pthread_t thread;
} Worker;

static bool should_stop(void *opaque) {
    Worker *worker = opaque;
    return worker->shift->failed || (worker->callers && worker->callers->requested(worker->callers->opaque));
}

static void report(Shift *shift, VtStatus status, const VtError *error) {
    if (status == VT_OK)
        return;
    pthread_mutex_lock(&shift->mutex);
    if (!shift->failed)
        shift->error = *error;
    shift->failed = true;
    pthread_mutex_unlock(&shift->mutex);
}

static VtStatus write_frame(Worker *worker, size_t nth, const AVFrame *frame, VtError *error) {
    const Shift *shift = worker->shift;
    const VtWanted *wanted = shift->order->wanted;
    VtConverter *converter = &worker->lane->converter;
    VtImage image = vt_frame_shown(frame, shift->crew->stream);
    converter->frames_converted = 0;
    VtStatus status = vt_converter_write_slots(converter, shift->order->launcher, &image, shift->order->batch,
                                               wanted->slots + wanted->first_slot[nth],
                                               wanted->first_slot[nth + 1] - wanted->first_slot[nth],
                                               &worker->interrupt, error);
    shift->crew->stream->frames_converted += converter->frames_converted;
    return status;
}

/* A frame is delivered again when its run is retried. */
static VtStatus keep_frame(const Shift *shift, size_t nth, const AVFrame *frame, VtError *error) {
    const VtWanted *wanted = shift->order->wanted;
    for (size_t s = wanted->first_slot[nth]; s < wanted->first_slot[nth + 1]; s++) {
        VtRawFrame **kept = &shift->order->raw[wanted->slots[s]];
        vt_raw_frame_free(*kept);
        *kept = vt_raw_frame_new(frame, shift->crew->stream);
        if (!*kept)
            return vt_fail_memory(error);
    }
    return VT_OK;
}

static bool hand_off(Shift *shift, size_t nth, const AVFrame *frame) {
    pthread_mutex_lock(&shift->mutex);
    AVFrame *copy = shift->handoff_count < shift->idle ? av_frame_clone(frame) : NULL;
    if (copy) {
        shift->handoffs[shift->handoff_count++] = (Handoff){nth, copy};
        pthread_cond_signal(&shift->changed);
    }
    pthread_mutex_unlock(&shift->mutex);
    return copy != NULL;
}

static VtStatus use_frame(Worker *worker, size_t nth, const AVFrame *frame, VtError *error) {
    Shift *shift = worker->shift;
    if (shift->order->info && nth == 0)
        vt_frame_describe(shift->order->info, frame, shift->crew->stream);
    if (shift->order->raw)
        return keep_frame(shift, nth, frame, error);
    if (!shift->order->batch || (shift->lanes > 1 && !shift->crew->gpu && hand_off(shift, nth, frame)))
        return VT_OK;
    return write_frame(worker, nth, frame, error);
}

static VtStatus deliver(void *opaque, size_t nth, const AVFrame *frame, VtError *error) {
    Worker *worker = opaque;
    const VtStream *stream = worker->shift->crew->stream;
    if (!vt_frame_needs_adjusting(stream))
        return use_frame(worker, nth, frame, error);
    AVFrame *adjusted = vt_frame_adjusted(frame, stream);
    VtStatus status = adjusted ? use_frame(worker, nth, adjusted, error) : vt_fail_memory(error);
    av_frame_free(&adjusted);
    return status;
}

static bool is_last_run(const Shift *shift, const VtRun *run) {
    return run->first_wanted + run->wanted_count == shift->order->wanted->count;
}

static VtTask task_for(Worker *worker, const VtRun *run) {
    const Shift *shift = worker->shift;
    return (VtTask){run,
                    shift->order->wanted->frames,
                    shift->order->outcomes,
                    shift->codec_threads,
                    shift->more_follows && is_last_run(shift, run),
                    deliver,
                    worker,
                    &worker->interrupt};
}

/* The first run is the first lane's, as it may resume from that lane's position. */
static void decode_runs(Worker *worker) {
    Shift *shift = worker->shift;
    VtError error;
    for (bool first = worker->number == 0; !shift->failed; first = false) {
        pthread_mutex_lock(&shift->mutex);
        size_t next = first ? 0 : shift->next_run++;
        pthread_mutex_unlock(&shift->mutex);
        if (next >= shift->run_count)
            break;
        VtTask task = task_for(worker, &shift->runs[next]);
        worker->ran_last_run = is_last_run(shift, task.run);
        report(shift, vt_cursor_run(&worker->lane->cursor, &task, &error), &error);
    }
}

static void convert_for_others(Worker *worker) {
    Shift *shift = worker->shift;
    VtError error;
    pthread_mutex_lock(&shift->mutex);
    shift->still_decoding -= worker->number < shift->decoding_lanes;
    pthread_cond_broadcast(&shift->changed);
    /* The caller stays until the end, as only it can notice an interrupt. */
    while (shift->handoff_count > 0 || shift->still_decoding > 0 ||
           (worker->number == 0 && shift->running_threads > 0)) {
        if (shift->handoff_count == 0) {
            shift->idle++;
            vt_wait_briefly(&shift->changed, &shift->mutex);
            shift->idle--;
        }
        Handoff handoff = shift->handoff_count > 0 ? shift->handoffs[--shift->handoff_count] : (Handoff){0};
        pthread_mutex_unlock(&shift->mutex);
        VtStatus status = vt_poll(&worker->interrupt, &error);
        if (status == VT_OK && handoff.frame)
            status = write_frame(worker, handoff.wanted, handoff.frame, &error);
        av_frame_free(&handoff.frame);
        report(shift, status, &error);
        pthread_mutex_lock(&shift->mutex);
    }
    shift->running_threads -= worker->number > 0;
    pthread_cond_broadcast(&shift->changed);
    pthread_mutex_unlock(&shift->mutex);
}

static void *work(void *opaque) {
    Worker *worker = opaque;
    if (worker->number < worker->shift->decoding_lanes)
        decode_runs(worker);
    convert_for_others(worker);
    return NULL;
}

static int dearest_first(const void *a, const void *b) {
    const VtRun *left = a, *right = b;
    if (left->resumes != right->resumes)
        return right->resumes - left->resumes;
    int32_t difference = vt_run_cost(right) - vt_run_cost(left);
    return difference ? difference : left->first_packet - right->first_packet;
}

static void share_out_threads(Shift *shift) {
    int threads = shift->crew->threads;
    int64_t total = 0, dearest = 1;
    for (size_t i = 0; i < shift->run_count; i++) {
        total += vt_run_cost(&shift->runs[i]);
        dearest = VT_MAX(dearest, vt_run_cost(&shift->runs[i]));
    }
    shift->decoding_lanes = (int)VT_MAX(VT_MIN((total + dearest / 2) / dearest, threads), 1);
    if (shift->crew->gpu)
        threads = shift->decoding_lanes;
    /* One lane converts about as fast as three threads decode. */
    int spare = threads - shift->decoding_lanes;
    int converters =
        shift->order->batch && total > 1
            ? (int)((int64_t)spare * VT_MIN((int64_t)shift->order->wanted->count, total) / (4 * total))
            : 0;
    shift->codec_threads = VT_MIN((threads - converters) / shift->decoding_lanes, VT_MAX_CODEC_THREADS);
    if (!shift->more_follows)
        shift->codec_threads = (int)VT_MIN(shift->codec_threads, dearest);
    shift->lanes = shift->decoding_lanes + converters;
    if (shift->decoding_lanes > 1)
        qsort(shift->runs, shift->run_count, sizeof *shift->runs, dearest_first);
}

static VtStatus add_lanes(VtCrew *crew, int count, VtError *error) {
    if (!crew->lanes)
        crew->lanes = (VtLane **)vt_array_new((size_t)crew->threads, sizeof(VtLane *));
    for (; crew->lanes && crew->lane_count < count; crew->lane_count++) {
        VtLane *lane = crew->lanes[crew->lane_count] = calloc(1, sizeof *lane);
        if (!lane)
            break;
        vt_cursor_init(&lane->cursor, crew->stream, crew->index, crew->gpu);
    }
    return crew->lane_count >= count ? VT_OK : vt_fail_memory(error);
}

/* A lane whose thread cannot start leaves its runs to the others. */
static void run_lanes(Shift *shift, Worker *workers) {
    int started = 1;
    pthread_mutex_lock(&shift->mutex);
    while (started < shift->lanes && vt_thread_start(&workers[started].thread, work, &workers[started]))
        started++;
    shift->running_threads = started - 1;
    shift->still_decoding = VT_MIN(shift->decoding_lanes, started);
    pthread_mutex_unlock(&shift->mutex);
    work(&workers[0]);
    for (int i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
}

static VtStatus retry_failed_runs(Shift *shift, Worker *caller, VtError *error) {
    shift->lanes = 1;
    for (size_t r = 0; r < shift->run_count && !shift->order->skips_retries; r++) {
        const VtRun *run = &shift->runs[r];
        bool delivered = true;
        for (size_t i = 0; i < run->wanted_count; i++)
            delivered = delivered && shift->order->outcomes[run->first_wanted + i] == VT_OUTCOME_DELIVERED;
        VtTask task = task_for(caller, run);
        if (!delivered)
            VT_TRY(vt_cursor_retry(&caller->lane->cursor, &task, error));
    }
    return VT_OK;
}

static VtStatus run_shift(Shift *shift, const VtInterrupt *interrupt, VtError *error) {
    VtCrew *crew = shift->crew;
    VT_TRY(add_lanes(crew, shift->lanes, error));
    Worker *workers = vt_array_new((size_t)shift->lanes, sizeof *workers);
    shift->handoffs = vt_array_new((size_t)shift->lanes, sizeof *shift->handoffs);
    VtStatus status = workers && shift->handoffs ? VT_OK : vt_fail_memory(error);
    if (status == VT_OK) {
        int lanes = VT_MAX(shift->lanes, 1);
        for (int i = 0; i < lanes; i++)
            workers[i] = (Worker){shift, crew->lanes[i], i, .callers = i ? NULL : interrupt,
                                  .interrupt = {should_stop, &workers[i]}};
        run_lanes(shift, workers);
        if (shift->failed)
            *error = shift->error;
        status = shift->failed ? error->status : retry_failed_runs(shift, &workers[0], error);
        for (int i = 1; i < lanes; i++) {
            if (workers[i].ran_last_run) {
                crew->lanes[i] = crew->lanes[0];
                crew->lanes[0] = workers[i].lane;
            }
        }
    }
    free(shift->handoffs);
    free(workers);
    return status;
}

VtStatus vt_crew_decode(VtCrew *crew, const VtOrder *order, const VtInterrupt *interrupt, VtError *error) {
    const VtWanted *wanted = order->wanted;
    if (wanted->count == 0)
        return VT_OK;
    Shift shift = {.crew = crew,
                   .order = order,
                   .next_run = 1,
                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER};
    shift.runs = vt_array_new(wanted->count, sizeof *shift.runs);
    if (!shift.runs)
        return vt_fail_memory(error);
    /* A request that could have gone on from the last one is taken for a reader moving forwards. */
    vt_schedule(crew->index, crew->last_stop, wanted->frames, 1, shift.runs);
    shift.more_follows =
        order->sequel == VT_SEQUEL_FOLLOWS || (order->sequel == VT_SEQUEL_UNKNOWN && shift.runs[0].resumes);
    VtPosition position = crew->lane_count ? crew->lanes[0]->cursor.position : (VtPosition){0};
    shift.run_count = vt_schedule(crew->index, position, wanted->frames, wanted->count, shift.runs);
    crew->last_stop =
        (VtPosition){order->sequel != VT_SEQUEL_NONE, shift.runs[shift.run_count - 1].last_packet + 1,
                     wanted->frames[wanted->count - 1]};
    share_out_threads(&shift);
    VtStatus status = run_shift(&shift, interrupt, error);
    free(shift.runs);
    return status;
}

void vt_crew_clear(VtCrew *crew) {
    for (int i = 0; i < crew->lane_count; i++) {
        vt_cursor_clear(&crew->lanes[i]->cursor);
        vt_converter_clear(&crew->lanes[i]->converter);
        free(crew->lanes[i]);
    }
    free((void *)crew->lanes);
    crew->lanes = NULL;
    crew->lane_count = 0;
}

void vt_crew_after_fork(VtCrew *crew, bool torn) {
    if (torn || crew->gpu) {
        crew->lanes = NULL;
        crew->lane_count = 0;
    }
    for (int i = 0; i < crew->lane_count; i++)
        vt_cursor_after_fork(&crew->lanes[i]->cursor);
}
