/* Reads a recording of VT_RECORD_RAW with no demuxer and no codec. Starting those costs as much as copying a
 * short clip, and the index already says where each frame's planes are.
 *
 * The planes are read rather than mapped. A mapping would raise SIGBUS if the file were cut short, or if its
 * disk failed. */
#ifndef VT_ACCESS_RAW_RAW_READER_H
#define VT_ACCESS_RAW_RAW_READER_H

#include "access/index/index.h"
#include "frames/converter.h"
#include "media/source/source.h"

/* `frames` has the numbers of one clip's frames, which every clip of the batch shows. Each frame is checked
 * against its hash in `index`, so a file that is damaged or has been replaced gives VT_ERROR_DECODE. */
VtStatus vt_raw_read(VtConverter *converter, VtSource *source, const VtIndex *index, const int64_t *frames,
                     const VtBatch *batch, const VtInterrupt *interrupt, VtError *error);

#endif
