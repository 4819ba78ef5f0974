#include "access/decoder/worker_pool.h"

#include "access/gop/conceal.h"
#include "access/gop/counted.h"
#include "access/gop/exact.h"
#include "access/gop/recovery.h"
#include "base/error.h"
#include "base/sync.h"
#include "base/util.h"

/* One thread converts about as fast as three decode, so one spare thread in four converts. */
enum { THREADS_PER_CONVERTER = 4 };

/* A decoded frame on its way to an idle worker, which will convert it. */
typedef struct Handoff {
    size_t wanted;
    AVFrame *frame;
} Handoff;

/* The state that the workers share during one call. */
typedef struct Call {
    VtWorkerPool *pool;
    const VtRequest *request;
    VtRun *runs;
    size_t run_count;
    int decoding_workers, workers, codec_threads;
    bool is_sequential;
    atomic_bool failed;

    pthread_mutex_t mutex; /* It guards the fields below. */
    pthread_cond_t changed;
    size_t next_run;
    int still_decoding, idle, handoff_count, running_threads;
    Handoff *handoffs; /* There are never more of these than there are idle workers. */
    VtError error;
} Call;

/* The thread that runs one worker during one call. */
typedef struct Thread {
    Call *call;
    VtWorker *worker;
    int number;
    bool ran_last_run;
    const VtInterrupt *caller_interrupt; /* Only the calling thread has this. */
    VtInterrupt interrupt;
    pthread_t handle;
} Thread;

static bool should_stop(void *opaque) {
    Thread *thread = opaque;
    return thread->call->failed || vt_is_requested(thread->caller_interrupt);
}

static void report(Call *call, VtStatus status, const VtError *error) {
    if (status == VT_OK)
        return;
    pthread_mutex_lock(&call->mutex);
    if (!call->failed)
        call->error = *error;
    call->failed = true;
    pthread_mutex_unlock(&call->mutex);
}

static VtStatus write_frame(Thread *thread, size_t nth, const AVFrame *frame, VtError *error) {
    const Call *call = thread->call;
    const VtWanted *wanted = call->request->wanted;
    VtConverter *converter = &thread->worker->converter;
    VtImage image = vt_frame_image(frame, call->pool->stream);
    converter->frames_converted = 0;
    VtStatus status = vt_converter_write_slots(converter, call->request->launcher, &image,
                                               call->request->batch, wanted->slots + wanted->first_slot[nth],
                                               wanted->first_slot[nth + 1] - wanted->first_slot[nth],
                                               &thread->interrupt, error);
    call->pool->counters->frames_converted += converter->frames_converted;
    return status;
}

/* A frame is delivered again when its run is retried. */
static VtStatus keep_frame(const Call *call, size_t nth, const AVFrame *frame, VtError *error) {
    const VtWanted *wanted = call->request->wanted;
    for (size_t s = wanted->first_slot[nth]; s < wanted->first_slot[nth + 1]; s++) {
        VtRawFrame **kept = &call->request->raw[wanted->slots[s]];
        vt_raw_frame_free(*kept);
        *kept = vt_raw_frame_new(frame, call->pool->stream);
        if (!*kept)
            return vt_fail_memory(error);
    }
    return VT_OK;
}

static bool hand_off(Call *call, size_t nth, const AVFrame *frame) {
    pthread_mutex_lock(&call->mutex);
    AVFrame *copy = call->handoff_count < call->idle ? av_frame_clone(frame) : NULL;
    if (copy) {
        call->handoffs[call->handoff_count++] = (Handoff){nth, copy};
        pthread_cond_signal(&call->changed);
    }
    pthread_mutex_unlock(&call->mutex);
    return copy != NULL;
}

static VtStatus use_frame(Thread *thread, size_t nth, const AVFrame *frame, VtError *error) {
    Call *call = thread->call;
    if (call->request->info && nth == 0)
        vt_frame_describe(call->request->info, frame, call->pool->stream);
    if (call->request->raw)
        return keep_frame(call, nth, frame, error);
    if (!call->request->batch || (call->workers > 1 && !call->pool->gpu && hand_off(call, nth, frame)))
        return VT_OK;
    return write_frame(thread, nth, frame, error);
}

static VtStatus deliver(void *opaque, size_t nth, const AVFrame *frame, VtError *error) {
    Thread *thread = opaque;
    const VtVideoStream *stream = thread->call->pool->stream;
    if (!vt_frame_needs_adjusting(stream))
        return use_frame(thread, nth, frame, error);
    AVFrame *adjusted = vt_frame_adjusted(frame, stream);
    VtStatus status = adjusted ? use_frame(thread, nth, adjusted, error) : vt_fail_memory(error);
    av_frame_free(&adjusted);
    return status;
}

static bool is_last_run(const Call *call, const VtRun *run) {
    return run->first_wanted + run->wanted_count == call->request->wanted->count;
}

static VtTask task_for(Thread *thread, const VtRun *run) {
    const Call *call = thread->call;
    return (VtTask){.run = run,
                    .wanted = call->request->wanted->frames,
                    .outcomes = call->request->outcomes,
                    .threads = call->codec_threads,
                    .is_sequential = call->is_sequential && is_last_run(call, run),
                    .may_withhold = call->request->may_withhold,
                    .deliver = deliver,
                    .opaque = thread,
                    .interrupt = &thread->interrupt};
}

static bool is_counted(const VtWorkerPool *pool) { return pool->index->header.method == VT_METHOD_COUNTED; }

static VtStatus decode_run(Thread *thread, const VtRun *run, VtError *error) {
    VtTask task = task_for(thread, run);
    if (is_counted(thread->call->pool))
        return vt_decode_counted(&thread->worker->gop, &task, error);
    return vt_decode_exact(&thread->worker->gop, &task,
                           (VtPassStart){.resumes = run->resumes, .threads = task.threads}, error);
}

/* The first worker takes the first run, because that run may resume from its position. */
static void decode_runs(Thread *thread) {
    Call *call = thread->call;
    VtError error;
    for (bool first = thread->number == 0; !call->failed; first = false) {
        pthread_mutex_lock(&call->mutex);
        size_t next = first ? 0 : call->next_run++;
        pthread_mutex_unlock(&call->mutex);
        if (next >= call->run_count)
            break;
        thread->ran_last_run = is_last_run(call, &call->runs[next]);
        report(call, decode_run(thread, &call->runs[next], &error), &error);
    }
}

static void convert_for_others(Thread *thread) {
    Call *call = thread->call;
    VtError error;
    pthread_mutex_lock(&call->mutex);
    call->still_decoding -= thread->number < call->decoding_workers;
    pthread_cond_broadcast(&call->changed);
    /* The calling thread stays until the end, because only it can notice an interrupt. */
    while (call->handoff_count > 0 || call->still_decoding > 0 ||
           (thread->number == 0 && call->running_threads > 0)) {
        if (call->handoff_count == 0) {
            call->idle++;
            vt_wait_briefly(&call->changed, &call->mutex);
            call->idle--;
        }
        Handoff handoff = call->handoff_count > 0 ? call->handoffs[--call->handoff_count] : (Handoff){0};
        pthread_mutex_unlock(&call->mutex);
        VtStatus status = vt_poll(&thread->interrupt, &error);
        if (status == VT_OK && handoff.frame)
            status = write_frame(thread, handoff.wanted, handoff.frame, &error);
        av_frame_free(&handoff.frame);
        report(call, status, &error);
        pthread_mutex_lock(&call->mutex);
    }
    call->running_threads -= thread->number > 0;
    pthread_cond_broadcast(&call->changed);
    pthread_mutex_unlock(&call->mutex);
}

static void *work(void *opaque) {
    Thread *thread = opaque;
    /* The calling thread has told the driver this already. The others end with the call. */
    if (thread->call->pool->gpu && thread->number > 0)
        vt_gpu_ignore_captures();
    if (thread->number < thread->call->decoding_workers)
        decode_runs(thread);
    convert_for_others(thread);
    return NULL;
}

static int most_expensive_first(const void *a, const void *b) {
    const VtRun *left = a, *right = b;
    if (left->resumes != right->resumes)
        return right->resumes - left->resumes;
    int32_t difference = vt_run_cost(right) - vt_run_cost(left);
    return difference ? difference : left->first_packet - right->first_packet;
}

/* Divides the thread budget as the note "Threads" describes, and orders the runs. */
static void divide_threads(Call *call) {
    int thread_budget = call->pool->thread_budget;
    int64_t total = 0, max_cost = 1;
    for (size_t i = 0; i < call->run_count; i++) {
        total += vt_run_cost(&call->runs[i]);
        max_cost = VT_MAX(max_cost, vt_run_cost(&call->runs[i]));
    }
    call->decoding_workers = (int)VT_MAX(VT_MIN((total + max_cost / 2) / max_cost, thread_budget), 1);
    if (call->pool->gpu)
        thread_budget = call->decoding_workers;

    int spare = thread_budget - call->decoding_workers;
    int converters = call->request->batch && total > 1
                         ? (int)((int64_t)spare * VT_MIN((int64_t)call->request->wanted->count, total) /
                                 (THREADS_PER_CONVERTER * total))
                         : 0;
    call->codec_threads = VT_MIN((thread_budget - converters) / call->decoding_workers, VT_MAX_CODEC_THREADS);
    if (!call->is_sequential)
        call->codec_threads = (int)VT_MIN(call->codec_threads, max_cost);
    call->workers = call->decoding_workers + converters;
    if (call->decoding_workers > 1)
        qsort(call->runs, call->run_count, sizeof *call->runs, most_expensive_first);
}

static VtStatus add_workers(VtWorkerPool *pool, int count, VtError *error) {
    if (!pool->workers)
        pool->workers = (VtWorker **)vt_array_new((size_t)pool->thread_budget, sizeof(VtWorker *));
    for (; pool->workers && pool->worker_count < count; pool->worker_count++) {
        VtWorker *worker = pool->workers[pool->worker_count] = calloc(1, sizeof *worker);
        if (!worker)
            break;
        vt_gop_decoder_init(&worker->gop, pool->stream, pool->index, pool->counters, pool->gpu);
    }
    return pool->worker_count >= count ? VT_OK : vt_fail_memory(error);
}

/* A worker whose thread cannot start leaves its runs to the others. */
static void run_workers(Call *call, Thread *threads) {
    int started = 1;
    pthread_mutex_lock(&call->mutex);
    while (started < call->workers && vt_thread_start(&threads[started].handle, work, &threads[started]))
        started++;
    call->running_threads = started - 1;
    call->still_decoding = VT_MIN(call->decoding_workers, started);
    pthread_mutex_unlock(&call->mutex);
    work(&threads[0]);
    for (int i = 1; i < started; i++)
        pthread_join(threads[i].handle, NULL);
}

static VtStatus retry_failed_runs(Call *call, Thread *caller, VtError *error) {
    call->workers = 1;
    for (size_t r = 0; r < call->run_count; r++) {
        const VtRun *run = &call->runs[r];
        bool delivered = true;
        for (size_t i = 0; i < run->wanted_count; i++)
            delivered = delivered && call->request->outcomes[run->first_wanted + i] == VT_OUTCOME_DELIVERED;
        VtTask task = task_for(caller, run);
        if (!delivered && !is_counted(call->pool))
            VT_TRY(vt_recover_run(&caller->worker->gop, &task, error));
        if (!delivered && call->request->conceals && !call->pool->gpu)
            VT_TRY(vt_conceal_run(&caller->worker->gop, &task, error));
    }
    return VT_OK;
}

static VtStatus run_call(Call *call, const VtInterrupt *interrupt, VtError *error) {
    VtWorkerPool *pool = call->pool;
    VT_TRY(add_workers(pool, call->workers, error));
    Thread *threads = vt_array_new((size_t)call->workers, sizeof *threads);
    call->handoffs = vt_array_new((size_t)call->workers, sizeof *call->handoffs);
    VtStatus status = threads && call->handoffs ? VT_OK : vt_fail_memory(error);
    if (status == VT_OK) {
        int workers = VT_MAX(call->workers, 1);
        for (int i = 0; i < workers; i++)
            threads[i] = (Thread){.call = call,
                                  .worker = pool->workers[i],
                                  .number = i,
                                  .caller_interrupt = i ? NULL : interrupt,
                                  .interrupt = {should_stop, &threads[i], vt_deadline_of(interrupt)}};
        run_workers(call, threads);
        if (call->failed)
            *error = call->error;
        status = call->failed ? error->status : retry_failed_runs(call, &threads[0], error);
        for (int i = 1; i < workers; i++) {
            /* The worker that stopped last in the video becomes the first, so that the next call can resume
             * there. */
            if (threads[i].ran_last_run) {
                pool->workers[i] = pool->workers[0];
                pool->workers[0] = threads[i].worker;
            }
        }
    }
    free(call->handoffs);
    free(threads);
    return status;
}

VtWorkerPool vt_worker_pool(const VtVideoStream *stream, const VtIndex *index, VtCounters *counters,
                            int thread_budget) {
    return (VtWorkerPool){
        .stream = stream, .index = index, .counters = counters, .thread_budget = thread_budget};
}

VtStatus vt_worker_pool_decode(VtWorkerPool *pool, const VtRequest *request, const VtInterrupt *interrupt,
                               VtError *error) {
    const VtWanted *wanted = request->wanted;
    if (wanted->count == 0)
        return VT_OK;
    Call call = {.pool = pool,
                 .request = request,
                 .next_run = 1,
                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                 .changed = PTHREAD_COND_INITIALIZER};
    call.runs = vt_array_new(wanted->count, sizeof *call.runs);
    if (!call.runs)
        return vt_fail_memory(error);
    /* Without a hint, a request that could have continued from the last one is taken to mean sequential
     * access. */
    vt_schedule(pool->index, pool->last_stop, wanted->frames, 1, call.runs);
    call.is_sequential =
        request->hint == VT_ACCESS_SEQUENTIAL || (request->hint == VT_ACCESS_UNKNOWN && call.runs[0].resumes);
    VtPosition position = pool->worker_count ? pool->workers[0]->gop.position : (VtPosition){0};
    call.run_count = vt_schedule(pool->index, position, wanted->frames, wanted->count, call.runs);
    pool->last_stop = (VtPosition){.valid = request->hint != VT_ACCESS_RANDOM,
                                   .next_packet = call.runs[call.run_count - 1].last_packet + 1,
                                   .next_frame = wanted->frames[wanted->count - 1]};
    divide_threads(&call);
    VtStatus status = run_call(&call, interrupt, error);
    /* An idle hardware decoder belongs in the pool, where its memory is bounded and other videos can use it.
     */
    for (int i = call.is_sequential ? 1 : 0; pool->gpu && status == VT_OK && i < pool->worker_count; i++)
        vt_gop_decoder_close_codec(&pool->workers[i]->gop);
    free(call.runs);
    return status;
}

void vt_worker_pool_clear(VtWorkerPool *pool) {
    for (int i = 0; i < pool->worker_count; i++) {
        vt_gop_decoder_clear(&pool->workers[i]->gop);
        vt_converter_clear(&pool->workers[i]->converter);
        free(pool->workers[i]);
    }
    free((void *)pool->workers);
    pool->workers = NULL;
    pool->worker_count = 0;
}

void vt_worker_pool_after_fork(VtWorkerPool *pool, bool was_held_at_fork) {
    if (was_held_at_fork || pool->gpu) {
        pool->workers = NULL;
        pool->worker_count = 0;
    }
    for (int i = 0; i < pool->worker_count; i++)
        vt_gop_decoder_after_fork(&pool->workers[i]->gop);
}
