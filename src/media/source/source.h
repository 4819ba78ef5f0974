/* Note: sources.
 *
 * A source gives the bytes of a file, and every read names its position. There are two kinds.
 *
 * A seekable source is a file, a block of memory or a callback. It has no current offset, so any number of
 * threads and forked processes can read it at once.
 *
 * A forward-only source is a pipe or a socket, and one thread at a time may use it. It keeps the bytes that
 * it has received until it is told to discard them. So a container can read a header twice, or look at the
 * first packets and start again, just as it does in a file. */
#ifndef VT_MEDIA_SOURCE_SOURCE_H
#define VT_MEDIA_SOURCE_SOURCE_H

#include "media/source/pipe.h"

typedef struct VtSource VtSource;

/* No position in a source is larger than this, so sums of positions and sizes cannot overflow. */
#define VT_MAX_POSITION (INT64_MAX / 4)

/* A span of the file. An empty span means that something was not found. */
typedef struct VtSpan {
    int64_t start, end;
} VtSpan;

/* Fills `size` bytes from `position`, or fewer at the end, and returns how many. A negative result is a
 * failure. Any thread may call it, but only one at a time. If it can, it gives up when the deadline passes.
 */
typedef int64_t (*VtReadCallback)(void *opaque, uint8_t *data, int64_t position, int64_t size,
                                  VtDeadline deadline);

/* Fetches several spans at once, for the reads that follow. Returns false if it fails. It is called as a
 * VtReadCallback is. */
typedef bool (*VtPrefetchCallback)(void *opaque, const VtSpan *spans, size_t count, VtDeadline deadline);

/* Opens a regular file. The source is its `size` bytes from `offset` on, or with a size of 0 all the rest. */
VtStatus vt_source_from_path(VtSource **source, const char *path, int64_t offset, int64_t size,
                             VtError *error);
/* Makes another source over the same open file, which must be unchanged. Either may be freed first. */
VtStatus vt_source_share_file(VtSource **source, VtSource *file, VtError *error);
/* `data` is borrowed for the life of the source. */
VtStatus vt_source_from_memory(VtSource **source, const uint8_t *data, int64_t size, VtError *error);
/* `opaque` is borrowed for the life of the source. */
VtStatus vt_source_from_callback(VtSource **source, VtReadCallback read, void *opaque, int64_t size,
                                 VtError *error);
/* Makes a forward-only source. The pipe is borrowed for the life of the source. */
VtStatus vt_source_from_pipe(VtSource **source, VtPipe *pipe, VtError *error);
void vt_source_free(VtSource *source);

bool vt_source_is_seekable(const VtSource *source);
/* Returns true if a small read may cost a network request. */
bool vt_source_is_slow(const VtSource *source);
/* Returns true if reads may go over a network. A callback's do, unless it has been declared local. */
bool vt_source_may_be_remote(const VtSource *source);
void vt_source_declare_local(VtSource *source);
/* Gives a source that was made from a callback a way to prefetch. */
void vt_source_set_prefetch(VtSource *source, VtPrefetchCallback prefetch);
bool vt_source_can_prefetch(const VtSource *source);
/* A forward-only source does not know its size, and returns VT_MAX_POSITION. */
int64_t vt_source_size(const VtSource *source);
int64_t vt_source_bytes_read(const VtSource *source);
/* Call this in a forked child, since the parent may have been in the middle of a read. */
void vt_source_after_fork(VtSource *source);

/* From then on, reads from a slow source fail once the deadline has passed. No read may be under way. */
void vt_source_set_deadline(VtSource *source, VtDeadline deadline);

/* `*got` is less than `size` only at the end of the source, or of what a forward-only source has received. */
VtStatus vt_source_read(VtSource *source, uint8_t *data, int64_t position, int64_t size, int64_t *got,
                        VtError *error);

/* Announces spans that are about to be read, in any order, so that a remote source needs one round trip for
 * all of them. They may reach beyond the source. It does nothing for a source that cannot prefetch. */
VtStatus vt_source_prefetch(VtSource *source, const VtSpan *spans, size_t count, VtError *error);
/* Prefetches the whole source, if that takes about as long as a few round trips. */
VtStatus vt_source_prefetch_if_small(VtSource *source, VtError *error);

/* Waits until the byte at `position` has arrived or the source has ended. Then it lowers `*size` to the
 * number of bytes that can be read from there without waiting. It does nothing for a seekable source. */
VtStatus vt_source_wait(VtSource *source, int64_t position, int64_t *size, const VtInterrupt *interrupt,
                        VtError *error);
/* Promises that no byte before `position` will be read again. It does nothing for a seekable source. */
void vt_source_discard_before(VtSource *source, int64_t position);

enum { VT_FINGERPRINT_SPANS = 3 };
/* Gives the spans that the fingerprint covers. */
void vt_source_fingerprint_spans(const VtSource *source, VtSpan spans[VT_FINGERPRINT_SPANS]);
/* Computes a hash of a seekable source's size, both of its ends and its middle. Saved indexes and the names
 * of cached videos contain this hash. */
VtStatus vt_source_fingerprint(VtSource *source, uint64_t *fingerprint, VtError *error);
/* Fails if a file has been written to since it was opened, other than by appending. Its fingerprint must have
 * been computed. One thread at a time may call this. */
VtStatus vt_source_check_unchanged(VtSource *source, VtError *error);

#endif
