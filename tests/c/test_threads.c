/* The worker pool under ThreadSanitizer. Several callers share a decoder that has many workers. Some reads
 * are interrupted, the stats are read meanwhile, and the decoder is closed while it is in use. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "frames.h"

enum { CALLERS = 4, READS_PER_CALLER = 12, THREAD_BUDGET = 12 };

/* These cover exact and counted decoding, one long run that hands frames to converters, and recovery from
 * damage. */
static const char *const paths[] = {
    "tests/clips/odd/base.mp4",          "tests/clips/odd/one_gop.mp4",
    "tests/clips/odd/opengop_hevc.mp4",  "tests/clips/odd/plain.ts",
    "tests/clips/odd/intra_refresh.mp4", "tests/clips/cases/crop_clap.mp4",
    "tests/clips/damaged/cut_tail.mp4",  "tests/clips/damaged/lost_keyframe.mp4",
    "tests/clips/cases/half_ctts.mp4",   "tests/clips/cases/edits_two_hevc.mp4",
};

typedef struct Shared {
    VtDecoder *decoder;
    const uint64_t *expected;
    atomic_int seeds, completed, interrupted;
    atomic_bool is_closing;
} Shared;

/* Reads until the decoder is closed. Every third read is interrupted after a random number of polls. */
static void *call_until_closed(void *opaque) {
    Shared *shared = opaque;
    begin_case(shared->seeds++);
    for (int nth = 0;; nth++) {
        int polls_left = nth % 3 == 2 ? random_in(0, 30) : INT32_MAX;
        VtInterrupt interrupt = {stop_after_polls, &polls_left};
        VtError failure;
        VtStatus status = check_random_read(shared->decoder, shared->expected, &interrupt, &failure);
        if (status == VT_ERROR_ARGUMENT) {
            CHECK(shared->is_closing && strstr(failure.message, "closed"));
            return NULL;
        }
        CHECK(status == VT_OK || (status == VT_ERROR_CALLBACK && polls_left < 0));
        shared->completed += status == VT_OK;
        shared->interrupted += status != VT_OK;
        /* The call lock is not fair, so the closing thread needs a chance to take it. */
        if (shared->is_closing)
            usleep(1000);
    }
}

/* Returns the number of reads that were interrupted. */
static int check_shared_decoder(const char *path, int seed) {
    VtDecoderOptions options = vt_decoder_defaults();
    options.threads = 1;
    VtDecoder *decoder;
    CHECK_OK(open_path(&decoder, path, &options, &error));
    uint64_t *expected = read_sequentially(decoder);
    vt_decoder_free(decoder);

    options.threads = THREAD_BUDGET;
    options.on_error = VT_ON_ERROR_NEAREST;
    CHECK_OK(open_path(&decoder, path, &options, &error));
    Shared shared = {.decoder = decoder, .expected = expected, .seeds = seed};
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        CHECK(pthread_create(&callers[i], NULL, call_until_closed, &shared) == 0);
    for (int64_t decoded = 0; shared.completed < CALLERS * READS_PER_CALLER; usleep(1000)) {
        VtStats stats = vt_decoder_stats(decoder);
        CHECK(stats.frames_decoded >= decoded);
        decoded = stats.frames_decoded;
    }
    shared.is_closing = true;
    CHECK_OK(vt_decoder_close(decoder, NULL, &error));
    for (int i = 0; i < CALLERS; i++)
        CHECK(pthread_join(callers[i], NULL) == 0);
    vt_decoder_free(decoder);
    free(expected);
    return shared.interrupted;
}

int main(void) {
    /* A deadlock must fail the test. */
    alarm(600);
    int interrupted = 0;
    for (size_t i = 0; i < VT_COUNT_OF(paths); i++)
        interrupted += check_shared_decoder(paths[i], (int)i * CALLERS);
    CHECK(interrupted > 0);
    printf("threads: %zu shared decoders hold, through %d interrupted reads\n", VT_COUNT_OF(paths),
           interrupted);
    return 0;
}
