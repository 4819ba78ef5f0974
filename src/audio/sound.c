#include "audio/sound.h"

#include "audio/run.h"
#include "base/sync.h"
#include "base/util.h"
#include "media/container/first_packets.h"

/* What a call may leave half changed. */
typedef struct State {
    VtAudioTrack track;
    VtAudioIndex index;
    VtAudioTimeline timeline; /* It has no sections while the rest is not ready. */
    VtAudioPacketReader reader;
    VtAudioOutput output;
} State;

struct VtSound {
    VtCallLock lock; /* It guards the other fields. */
    unsigned fork_generation;
    VtSource *source; /* It is NULL once the sound is closed. */
    VtAudioOptions options;
    VtVideoClock clock;
    bool counts;
    int clock_stream;
    State state;
};

static void clear_state(State *state) {
    vt_audio_track_clear(&state->track);
    vt_audio_output_clear(&state->output);
    free(state->index.packets);
    free(state->timeline.sections);
    *state = (State){0};
}

/* The programs of a multiplex may have unrelated clocks. */
static int clock_stream_of(const VtAudioTrack *track) {
    AVFormatContext *format = track->demuxer->format;
    const AVProgram *program = av_find_program_from_stream(format, NULL, track->stream_index);
    for (int i = 0; i < (int)format->nb_streams; i++)
        if (vt_is_moving_picture(format->streams[i]) &&
            av_find_program_from_stream(format, NULL, i) == program)
            return format->nb_programs > 1 ? i : VT_CLOCK_OF_BEST_VIDEO;
    return VT_CLOCK_OF_NO_VIDEO;
}

static VtStatus build_state(VtSound *sound, const VtInterrupt *interrupt, VtError *error) {
    State *state = &sound->state;
    VT_TRY(vt_audio_track_open(&state->track, sound->source, sound->options, interrupt, error));
    VT_TRY(vt_audio_index_build(&state->index, &state->track, sound->counts, interrupt, error));
    sound->clock_stream = clock_stream_of(&state->track);
    state->reader = (VtAudioPacketReader){&state->track, &state->index, .next = -1};
    if (state->track.is_mp4) { /* Its tables are large, and its packets are read without it. */
        vt_demuxer_free(state->track.demuxer);
        state->track.demuxer = NULL;
    }
    return vt_audio_lay_out(&state->timeline, &state->index, &state->track, &sound->clock, error);
}

/* After a failure the state is empty, and the next call builds it again. */
static VtStatus make_ready(VtSound *sound, const VtInterrupt *interrupt, VtError *error) {
    if (!sound->source)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the decoder is closed");
    vt_source_set_deadline(sound->source, vt_deadline_of(interrupt));
    VtStatus status = sound->state.timeline.sections ? VT_OK : build_state(sound, interrupt, error);
    if (status != VT_OK)
        clear_state(&sound->state);
    return status;
}

static VtStatus lock_sound(VtSound *sound, const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(vt_call_lock(&sound->lock, interrupt, error));
    if (sound->lock.was_held_at_fork) /* It is leaked, as it cannot be freed safely. */
        sound->state = (State){0};
    if (sound->fork_generation != vt_fork_generation() && sound->source)
        vt_source_after_fork(sound->source);
    sound->lock.was_held_at_fork = false;
    sound->fork_generation = vt_fork_generation();
    return VT_OK;
}

static VtStatus unlock_sound(VtSound *sound, VtStatus status) {
    vt_call_unlock(&sound->lock);
    return status;
}

/* ---- Opening and closing ---- */

VtStatus vt_sound_open(VtSound **result, VtSource *source, VtAudioOptions options,
                       const VtInterrupt *interrupt, VtError *error) {
    VtSound *sound = *result = malloc(sizeof *sound);
    if (!sound) {
        vt_source_free(source);
        return vt_fail_memory(error);
    }
    *sound = (VtSound){.fork_generation = vt_fork_generation(), .source = source, .options = options};
    vt_call_lock_init(&sound->lock);
    uint64_t fingerprint; /* A file keeps it, to notice being overwritten. */
    VtStatus status = vt_source_is_slow(source) ? VT_OK : vt_source_fingerprint(source, &fingerprint, error);
    status = status == VT_OK ? make_ready(sound, interrupt, error) : status;
    if (status != VT_OK) {
        vt_sound_free(sound);
        *result = NULL;
    }
    return status;
}

VtStatus vt_sound_set_clock(VtSound *sound, VtVideoClock clock, const VtInterrupt *interrupt,
                            VtError *error) {
    VtStatus status = lock_sound(sound, interrupt, error);
    if (status != VT_OK) {
        free(clock.shifts);
        return status;
    }
    State *state = &sound->state;
    free(sound->clock.shifts);
    sound->clock = clock;
    if (state->timeline.sections) {
        free(state->timeline.sections);
        status = vt_audio_lay_out(&state->timeline, &state->index, &state->track, &clock, error);
    }
    if (status != VT_OK)
        clear_state(state);
    return unlock_sound(sound, status);
}

VtStatus vt_sound_close(VtSound *sound, const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(lock_sound(sound, interrupt, error));
    clear_state(&sound->state);
    vt_source_free(sound->source);
    sound->source = NULL;
    return unlock_sound(sound, VT_OK);
}

void vt_sound_free(VtSound *sound) {
    if (!sound)
        return;
    VtError ignored;
    vt_sound_close(sound, NULL, &ignored);
    free(sound->clock.shifts);
    free(sound);
}

/* ---- Reading ---- */

static VtStatus describe(VtSound *sound, int rate, VtSoundInfo *info, const VtInterrupt *interrupt,
                         VtError *error) {
    VT_TRY(make_ready(sound, interrupt, error));
    const State *state = &sound->state;
    const VtAudioTimeline *timeline = &state->timeline;
    *info = (VtSoundInfo){
        .stream_index = state->track.stream_index,
        .clock_stream = sound->clock_stream,
        .container = state->track.format->name,
        .codec = avcodec_get_name(state->track.parameters->codec_id),
        .sample_format = av_get_sample_fmt_name(state->index.sample_format),
        .sample_rate = timeline->sections->rate,
        .channels = state->index.channels,
        .bit_rate = state->track.parameters->bit_rate,
        .container_start_seconds = timeline->container_start_seconds,
        .begin_seconds = timeline->sections->seconds,
        .samples = vt_section_span(timeline, timeline->count - 1, rate ? rate : timeline->sections->rate).end,
    };
    return VT_OK;
}

VtStatus vt_sound_info(VtSound *sound, int rate, VtSoundInfo *info, const VtInterrupt *interrupt,
                       VtError *error) {
    VT_TRY(lock_sound(sound, interrupt, error));
    return unlock_sound(sound, describe(sound, rate, info, interrupt, error));
}

static VtStatus read_sections(VtSound *sound, int64_t first, VtSamples samples, bool *is_index_wrong,
                              const VtInterrupt *interrupt, VtError *error) {
    State *state = &sound->state;
    VT_TRY(make_ready(sound, interrupt, error));
    VT_TRY(vt_source_check_unchanged(sound->source, error));
    for (ptrdiff_t c = 0; c < samples.channels; c++)
        memset(samples.data + c * samples.stride, 0, (size_t)samples.count * sizeof(float));
    for (size_t i = 0; i < state->timeline.count && !*is_index_wrong; i++) {
        const VtSection *section = &state->timeline.sections[i];
        VtSpan heard = vt_section_span(&state->timeline, i, samples.rate), input;
        int64_t start = VT_MAX(heard.start, first), end = VT_MIN(heard.end, first + samples.count);
        if (start >= end)
            continue;
        VtSamples room = {samples.data + (start - first),
                          samples.channels,
                          samples.rate,
                          end - start,
                          samples.stride,
                          samples.keeps_power};
        VT_TRY(
            vt_audio_output_begin(&state->output, room, start - heard.start, section->rate, &input, error));
        VT_TRY(
            vt_audio_run(&state->reader, section, input, &state->output, is_index_wrong, interrupt, error));
        VT_TRY(vt_audio_output_end(&state->output, error));
    }
    return VT_OK;
}

VtStatus vt_sound_read(VtSound *sound, int64_t first, VtSamples samples, bool *is_filled,
                       const VtInterrupt *interrupt, VtError *error) {
    VT_TRY(lock_sound(sound, interrupt, error));
    bool is_index_wrong = false;
    VtStatus status = read_sections(sound, first, samples, &is_index_wrong, interrupt, error);
    if (status == VT_OK && is_index_wrong) {
        clear_state(&sound->state);
        sound->counts = true;
    }
    *is_filled = !is_index_wrong;
    return unlock_sound(sound, status);
}
