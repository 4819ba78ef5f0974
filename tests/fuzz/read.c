/* libFuzzer: opens the input as a video and reads from it. The last bytes choose the request. */
#include <stdlib.h>

#include "read_some.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_some(data, size, NULL, size ? data[size - 1] : 0);
    return 0;
}
