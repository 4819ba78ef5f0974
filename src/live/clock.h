/* Gives live frames times that begin at 0 and always increase, and picks those that a lower rate shows. */
#ifndef VT_LIVE_CLOCK_H
#define VT_LIVE_CLOCK_H

#include "live/player.h"

/* Zero it, and set `wanted_fps`, or leave that 0 for every frame. */
typedef struct VtLiveClock {
    double wanted_fps;
    int64_t next_tick;
    /* These are of the latest frame. Its duration is 0 before the first. */
    int64_t index;
    double seconds, duration_seconds;
    double step_seconds; /* This is how long after the frame before it came, or NaN. */
    double origin;       /* This is the sender's time at 0 seconds, or NaN. */
} VtLiveClock;

/* Moves the clock to a frame, and returns true if that is wanted. */
bool vt_live_clock_advance(VtLiveClock *clock, const VtPlace *place);

#endif
