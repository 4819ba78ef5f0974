#include "media/bitstream/start_code.h"

#include <string.h>

int vt_after_start_code(const uint8_t *data, int from, int size) {
    for (int at = from + 2; at < size; at++) {
        const uint8_t *one = memchr(data + at, 1, (size_t)(size - at));
        if (!one)
            break;
        at = (int)(one - data);
        if (!one[-1] && !one[-2])
            return at + 1;
    }
    return size;
}
