/* Colours are counted in a grid of cells. The set of cells with the largest squared error is then cut in two,
 * at its mean along its most varied channel, until there is a set for each colour of the palette. */
#include "write/palette.h"

#include "base/util.h"

enum { CELL_BITS = 6, CELL_COUNT = 1 << 3 * CELL_BITS };

typedef struct Cell {
    int32_t key;
    int64_t count, sums[3];
} Cell;

struct VtPaletteMaker {
    /* While counting, each key has one more than its cell's place, or 0. Afterwards it has its colour's
     * number.
     */
    int32_t by_key[CELL_COUNT];
    Cell cells[CELL_COUNT];
};

typedef struct Set {
    Cell *begin, *end;
    double mean[3];
    double squared_error;
    int most_varied;
} Set;

VtPaletteMaker *vt_palette_maker_new(void) { return calloc(1, sizeof(VtPaletteMaker)); }

static inline int32_t key_of(const uint8_t *pixel) {
    enum { DROPPED_BITS = 8 - CELL_BITS };
    return (pixel[0] >> DROPPED_BITS) << 2 * CELL_BITS | (pixel[1] >> DROPPED_BITS) << CELL_BITS |
           pixel[2] >> DROPPED_BITS;
}

static int count_colours(VtPaletteMaker *maker, const AVFrame *rgb) {
    int used = 0;
    for (ptrdiff_t y = 0; y < rgb->height; y++) {
        const uint8_t *pixel = rgb->data[0] + y * rgb->linesize[0];
        for (int x = 0; x < rgb->width; x++, pixel += 3) {
            int32_t key = key_of(pixel);
            if (!maker->by_key[key]) {
                maker->cells[used++] = (Cell){key};
                maker->by_key[key] = used;
            }
            Cell *cell = &maker->cells[maker->by_key[key] - 1];
            cell->count++;
            for (int c = 0; c < 3; c++)
                cell->sums[c] += pixel[c];
        }
    }
    return used;
}

static Set measure(Cell *begin, Cell *end) {
    double count = 0, sums[3] = {0}, squares[3] = {0}, largest = 0;
    for (const Cell *cell = begin; cell < end; cell++) {
        count += (double)cell->count;
        for (int c = 0; c < 3; c++) {
            sums[c] += (double)cell->sums[c];
            squares[c] += (double)cell->sums[c] * (double)cell->sums[c] / (double)cell->count;
        }
    }
    Set set = {begin, end};
    for (int c = 0; c < 3; c++) {
        set.mean[c] = sums[c] / count;
        double error = end - begin > 1 ? squares[c] - sums[c] * set.mean[c] : 0;
        set.squared_error += error;
        if (error > largest) {
            largest = error;
            set.most_varied = c;
        }
    }
    return set;
}

/* Moves the cells below the mean to the front, and returns where the others begin. Neither part is empty. */
static Cell *partition(const Set *set) {
    Cell *upper = set->begin;
    for (Cell *cell = set->begin; cell < set->end; cell++) {
        if ((double)cell->sums[set->most_varied] < set->mean[set->most_varied] * (double)cell->count) {
            Cell lower = *cell;
            *cell = *upper;
            *upper++ = lower;
        }
    }
    return VT_MIN(VT_MAX(upper, set->begin + 1), set->end - 1);
}

static int divide(Set sets[AVPALETTE_COUNT]) {
    int count = 1;
    for (; count < AVPALETTE_COUNT; count++) {
        Set *worst = sets;
        for (Set *set = sets; set < sets + count; set++)
            worst = set->squared_error > worst->squared_error ? set : worst;
        if (worst->squared_error <= 0)
            break;
        Cell *middle = partition(worst);
        sets[count] = measure(middle, worst->end);
        *worst = measure(worst->begin, middle);
    }
    return count;
}

static uint32_t opaque_colour(const double mean[3]) {
    return 0xFF000000U | (uint32_t)(lround(mean[0]) << 16 | lround(mean[1]) << 8 | lround(mean[2]));
}

void vt_palettise(VtPaletteMaker *maker, const AVFrame *rgb, AVFrame *indexed) {
    int used = count_colours(maker, rgb);
    Set sets[AVPALETTE_COUNT] = {measure(maker->cells, maker->cells + used)};
    int count = divide(sets);
    uint32_t palette[AVPALETTE_COUNT];
    for (int i = 0; i < AVPALETTE_COUNT; i++)
        palette[i] = opaque_colour(sets[i].mean);
    memcpy(indexed->data[1], palette, sizeof palette);
    for (int i = 0; i < count; i++)
        for (const Cell *cell = sets[i].begin; cell < sets[i].end; cell++)
            maker->by_key[cell->key] = i;
    for (ptrdiff_t y = 0; y < rgb->height; y++)
        for (ptrdiff_t x = 0; x < rgb->width; x++)
            indexed->data[0][y * indexed->linesize[0] + x] =
                (uint8_t)maker->by_key[key_of(rgb->data[0] + y * rgb->linesize[0] + 3 * x)];
    for (int i = 0; i < used; i++)
        maker->by_key[maker->cells[i].key] = 0;
}
