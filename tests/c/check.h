/* What the C tests share: a check that ends the program, and repeatable random numbers. */
#ifndef VT_TESTS_CHECK_H
#define VT_TESTS_CHECK_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int current_case;

#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            (void)fprintf(stderr, "%s:%d: case %d: failed: %s\n", __FILE__, __LINE__, current_case,          \
                          #condition);                                                                       \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)

static uint64_t random_state;

static inline void begin_case(int number) {
    random_state = (uint64_t)(current_case = number) * 0x9E3779B97F4A7C15U;
}

/* From `low` to `high`, both included. */
static inline int random_in(int low, int high) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return low + (int)((random_state >> 33) % (uint64_t)(high - low + 1));
}

#endif
