#include "audio/timeline.h"

#include <libavutil/avstring.h>

#include "base/util.h"

/* Timestamps must stay apart from the count for this many packets, or for the second number at the stream's
 * end. */
enum { LASTING_PACKETS = 12, LEAST_LASTING_PACKETS = 3 };
#define TOLERANCE_SECONDS 0.008
#define AVI_TOLERANCE_SECONDS 0.028 /* Its times are those of chunks, which may begin within a frame. */
#define LEAST_RESET_SECONDS 0.15
#define MOST_OVERLAP_SECONDS 1.0
#define ROUNDING_SECONDS 0.001001
#define MPEG_CLOCK_SECONDS (0x1p33 / 90000)
#define LATEST_SECONDS 1e9 /* At any rate, the number of a sample fits in 64 bits. */

/* libavformat makes up the timestamps of these, from a rate that may since have changed. */
static const char untimed_formats[] = "aac,ac3,aiff,amr,dts,eac3,flac,loas,mp3,truehd,w64,wav";

typedef struct Layout {
    VtAudioTimeline *timeline;
    size_t capacity;
    VtAudioIndex *index;
    const VtVideoClock *clock;
    double *times; /* These are when each packet's first kept sample is due, on the container's clock. */
    double tolerance;
    double shift;        /* This takes those times to the file's. */
    double video_shift;  /* This is the part of it that came from the video. */
    size_t shifts_taken; /* This many of the video's shifts lie behind. */
} Layout;

static double seconds_of(int64_t samples, int32_t rate) { return (double)samples / rate; }

/* A packet without a timestamp follows on from the one before. */
static void fill_times(double *times, const VtAudioIndex *index, const VtAudioTrack *track) {
    bool is_timed = !av_match_name(track->format->name, untimed_formats);
    double next = 0;
    int32_t first_timed = 0;
    while (first_timed < index->count && index->packets[first_timed].timestamp == AV_NOPTS_VALUE)
        first_timed++;
    if (first_timed < index->count)
        next = vt_to_seconds(index->packets[first_timed].timestamp, track->time_base);
    for (int32_t p = 0; p < first_timed && first_timed < index->count; p++)
        next -= seconds_of(index->packets[p].samples, index->packets[p].rate);
    for (int32_t p = 0; p < index->count; p++) {
        const VtAudioPacket *packet = &index->packets[p];
        double own = is_timed ? vt_to_seconds(packet->timestamp, track->time_base) : NAN;
        next = isnan(own) ? next : own;
        times[p] = next + track->offset_seconds + seconds_of(packet->skipped, packet->rate);
        next += seconds_of(packet->samples, packet->rate);
    }
}

/* Returns the least by which the packets from `first` on are late, or early if it is negative. It is 0 if any
 * of them is on time. */
static double lasting_offset(const Layout *layout, int32_t first, double due) {
    double least = 0;
    int seen = 0;
    for (int32_t p = first; p < layout->index->count && seen < LASTING_PACKETS; p++) {
        const VtAudioPacket *packet = &layout->index->packets[p];
        if (!vt_kept_samples(packet))
            continue;
        double offset = layout->times[p] + layout->shift - due;
        if (!(fabs(offset) > layout->tolerance) || offset * least < 0)
            return 0;
        least = seen++ && fabs(least) < fabs(offset) ? least : offset;
        due += seconds_of(vt_kept_samples(packet), packet->rate);
    }
    return seen >= LEAST_LASTING_PACKETS ? least : 0;
}

/* Follows a reset of the timestamps, and returns what is left of the offset. */
static double follow_reset(Layout *layout, double offset) {
    const VtVideoClock *clock = layout->clock;
    double best = offset, video_shift = layout->video_shift;
    for (size_t i = layout->shifts_taken; i < clock->shift_count; i++) {
        double shifted = offset + clock->shifts[i] - video_shift;
        if (fabs(shifted) < fabs(best)) {
            best = shifted;
            layout->video_shift = clock->shifts[i];
            layout->shifts_taken = i + 1;
        }
    }
    if (!clock->is_set || best < -MOST_OVERLAP_SECONDS)
        best = 0;
    layout->shift += best - offset;
    return best;
}

static VtStatus begin_section(Layout *layout, int32_t first_packet, double seconds, VtError *error) {
    VtAudioTimeline *timeline = layout->timeline;
    if (!(fabs(seconds) < LATEST_SECONDS))
        return vt_fail(error, VT_ERROR_DECODE, "the timestamps of its audio are damaged");
    VtSection *sections =
        vt_array_reserve(timeline->sections, &layout->capacity, timeline->count + 1, sizeof *sections);
    if (!sections)
        return vt_fail_memory(error);
    timeline->sections = sections;
    sections[timeline->count++] =
        (VtSection){first_packet, first_packet, layout->index->packets[first_packet].rate, 0, seconds};
    return VT_OK;
}

/* The video's demuxer and ours may have unwrapped MPEG's 33-bit clock at different places. */
static VtStatus begin_stream(Layout *layout, int32_t first, const VtAudioTrack *track, VtError *error) {
    double time = layout->times[first], start = layout->clock->is_set ? layout->clock->start_seconds : time;
    layout->timeline->container_start_seconds = start;
    layout->shift = -start;
    if (track->is_multiplex)
        layout->shift += MPEG_CLOCK_SECONDS * round((start - time) / MPEG_CLOCK_SECONDS);
    double seconds = time + layout->shift;
    return begin_section(layout, first, fabs(seconds) < ROUNDING_SECONDS ? 0 : seconds, error);
}

static VtStatus lay_out(Layout *layout, const VtAudioTrack *track, VtError *error) {
    VtAudioIndex *index = layout->index;
    VtAudioTimeline *timeline = layout->timeline;
    int32_t first = 0;
    while (first < index->count && !vt_kept_samples(&index->packets[first]))
        first++;
    if (first >= index->count)
        return vt_fail(error, VT_ERROR_NO_AUDIO, "it has no audio: all of its audio stream is trimmed away");
    VT_TRY(begin_stream(layout, first, track, error));
    for (int32_t p = first; p < index->count; p++) {
        VtAudioPacket *packet = &index->packets[p];
        VtSection *section = &timeline->sections[timeline->count - 1];
        if (p > first && vt_kept_samples(packet)) {
            double due = section->seconds + seconds_of(section->samples, section->rate);
            double offset = lasting_offset(layout, p, due);
            offset = offset < -LEAST_RESET_SECONDS ? follow_reset(layout, offset) : offset;
            if (offset != 0 || packet->rate != section->rate)
                VT_TRY(begin_section(layout, p, fmax(due + offset, section->seconds), error));
            section = &timeline->sections[timeline->count - 1];
        }
        packet->first_sample = section->samples;
        section->samples += vt_kept_samples(packet);
        section->end_packet = p + 1;
    }
    return VT_OK;
}

VtStatus vt_audio_lay_out(VtAudioTimeline *timeline, VtAudioIndex *index, const VtAudioTrack *track,
                          const VtVideoClock *clock, VtError *error) {
    *timeline = (VtAudioTimeline){0};
    bool is_avi = av_match_name("avi", track->format->name);
    Layout layout = {timeline, .index = index, .clock = clock,
                     .times = vt_array_new((size_t)index->count, sizeof(double)),
                     .tolerance = is_avi ? AVI_TOLERANCE_SECONDS : TOLERANCE_SECONDS};
    if (!layout.times)
        return vt_fail_memory(error);
    fill_times(layout.times, index, track);
    VtStatus status = lay_out(&layout, track, error);
    free(layout.times);
    return status;
}

VtSpan vt_section_span(const VtAudioTimeline *timeline, size_t number, int rate) {
    const VtSection *section = &timeline->sections[number];
    int64_t start = llround((section->seconds - timeline->sections->seconds) * rate);
    int64_t end = start + av_rescale_rnd(section->samples, rate, section->rate, AV_ROUND_UP);
    if (number + 1 < timeline->count)
        end = VT_MIN(end, llround((section[1].seconds - timeline->sections->seconds) * rate));
    return (VtSpan){start, end};
}
