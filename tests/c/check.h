/* What the C tests share: a check that ends the program, and repeatable random numbers. */
#ifndef VT_TESTS_CHECK_H
#define VT_TESTS_CHECK_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local int current_case;

#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            (void)fprintf(stderr, "%s:%d: case %d: failed: %s\n", __FILE__, __LINE__, current_case,          \
                          #condition);                                                                       \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)

static _Thread_local uint64_t random_state;

static inline void begin_case(int number) {
    random_state = (uint64_t)(current_case = number) * 0x9E3779B97F4A7C15U;
}

/* From `low` to `high`, both included. */
static inline int random_in(int low, int high) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return low + (int)((random_state >> 33) % (uint64_t)(high - low + 1));
}

/* Checks a call of the core, whose last argument is `&error`, and prints its message if it fails. */
#define CHECK_OK(call)                                                                                       \
    do {                                                                                                     \
        VtError error;                                                                                       \
        if ((call) != VT_OK) {                                                                               \
            (void)fprintf(stderr, "%s:%d: case %d: %s: %s\n", __FILE__, __LINE__, current_case, #call,       \
                          error.message);                                                                    \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)

/* An interrupt that asks to stop once an int has been counted down. */
static inline bool stop_after_polls(void *polls_left) { return --*(int *)polls_left < 0; }

#endif
