#include "live/clock.h"

/* This is FFmpeg's rate for a stream that states none. */
enum { ASSUMED_FPS = 25 };
/* Matroska and FLV round their times to milliseconds. */
#define ROUNDING_SECONDS 0.0015
/* Recorders repeat times, or step back a little, while their clock goes on as it was. */
#define MAX_JITTER_SECONDS 0.5
#define LEAST_STEP_SECONDS 0.0001

/* A frame cannot wait for the next to tell its duration, so that is what it states, or else the usual one. A
 * single long step between frames is a pause, and says nothing about the next. */
static double guess_duration(const VtLiveClock *clock, const VtPlace *place, double step) {
    double declared = 1 / place->declared_fps, before = place->has_new_clock ? NAN : clock->duration_seconds;
    double usual = !isnan(before) ? before : isnan(declared) ? 1.0 / ASSUMED_FPS : declared;
    double measured =
        isnan(step) ? NAN : fmin(step, isnan(clock->step_seconds) ? usual : clock->step_seconds);
    double seen = !isnan(place->duration_seconds) ? place->duration_seconds : measured;
    if (isnan(seen))
        return usual;
    return fabs(seen - declared) < fmin(ROUNDING_SECONDS, declared / 4) ? declared : seen;
}

/* A frame stands for the ticks during which it is on show, and for any that a pause before it has passed. */
static bool reaches_a_tick(VtLiveClock *clock) {
    double end =
        clock->seconds + clock->duration_seconds - fmin(ROUNDING_SECONDS, clock->duration_seconds / 4);
    int64_t ticks_before_end = (int64_t)fmin(ceil(end * clock->wanted_fps), 0x1p62);
    if (ticks_before_end <= clock->next_tick)
        return false;
    clock->next_tick = ticks_before_end;
    return true;
}

bool vt_live_clock_advance(VtLiveClock *clock, const VtPlace *place) {
    int64_t steps = place->index - clock->index;
    double seconds = place->has_new_clock ? NAN : place->pts_seconds - clock->origin, step = NAN;
    if (seconds > clock->seconds) {
        step = steps == 1 ? seconds - clock->seconds : NAN;
    } else if (seconds > clock->seconds - MAX_JITTER_SECONDS && !place->follows_break) {
        seconds = clock->seconds + LEAST_STEP_SECONDS;
    } else {
        /* The sender's clock has wrapped or restarted, or there is none. */
        seconds = clock->seconds + (double)steps * clock->duration_seconds;
        if (place->has_new_clock || !isnan(place->pts_seconds))
            clock->origin = place->pts_seconds - seconds;
    }
    clock->duration_seconds = guess_duration(clock, place, step);
    clock->step_seconds = step;
    clock->index = place->index;
    clock->seconds = seconds;
    return clock->wanted_fps == 0 || reaches_a_tick(clock);
}
