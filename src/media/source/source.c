#include "media/source/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

enum { FINGERPRINT_SAMPLE_BYTES = 4096, SMALL_SOURCE_BYTES = 8 << 20 };

typedef enum Kind { FROM_FILE, FROM_MEMORY, FROM_CALLBACK, FROM_PIPE } Kind;

struct VtSource {
    Kind kind;
    bool is_declared_local;
    int descriptor;
    int64_t file_offset;
    VtPipe *pipe;
    const uint8_t *memory;
    VtReadCallback callback;
    VtPrefetchCallback prefetch;
    void *opaque;
    pthread_mutex_t callback_mutex;
    VtDeadline deadline;
    int64_t size;
    struct stat file_status; /* This is the file's status when it was last found unchanged. */
    uint64_t fingerprint;
    _Atomic int64_t bytes_read;
};

static VtStatus source_new(VtSource **source, Kind kind, int64_t size, VtError *error) {
    *source = calloc(1, sizeof **source);
    if (!*source)
        return vt_fail_memory(error);
    (*source)->kind = kind;
    (*source)->size = size;
    vt_source_after_fork(*source);
    return VT_OK;
}

VtStatus vt_source_from_path(VtSource **source, const char *path, int64_t offset, int64_t size,
                             VtError *error) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return vt_fail_system(error, errno);
    struct stat file_status;
    VtStatus status;
    if (fstat(descriptor, &file_status) != 0)
        status = vt_fail_system(error, errno);
    else if (S_ISDIR(file_status.st_mode))
        status = vt_fail_system(error, EISDIR);
    else if (!S_ISREG(file_status.st_mode))
        status = vt_fail(error, VT_ERROR_OPEN, "it is not a regular file; a LiveDecoder reads pipes");
    else if (offset < 0 || size > file_status.st_size - offset)
        status = vt_fail(error, VT_ERROR_OPEN, "the range ends beyond the file's %" PRId64 " bytes",
                         (int64_t)file_status.st_size);
    else
        status = source_new(source, FROM_FILE, size > 0 ? size : file_status.st_size - offset, error);
    if (status == VT_OK) {
        fcntl(descriptor, F_SETFL, 0);
        (*source)->descriptor = descriptor;
        (*source)->file_offset = offset;
        (*source)->file_status = file_status;
    } else {
        close(descriptor);
    }
    return status;
}

VtStatus vt_source_share_file(VtSource **source, VtSource *file, VtError *error) {
    if (file->kind != FROM_FILE)
        return vt_fail(error, VT_ERROR_ARGUMENT, "the source is not a file");
    VT_TRY(vt_source_check_unchanged(file, error));
    int descriptor = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return vt_fail_system(error, errno);
    VtStatus status = source_new(source, FROM_FILE, file->size, error);
    if (status != VT_OK) {
        close(descriptor);
        return status;
    }
    (*source)->descriptor = descriptor;
    (*source)->file_offset = file->file_offset;
    (*source)->file_status = file->file_status;
    return VT_OK;
}

VtStatus vt_source_from_memory(VtSource **source, const uint8_t *data, int64_t size, VtError *error) {
    VT_TRY(source_new(source, FROM_MEMORY, size, error));
    (*source)->memory = data;
    return VT_OK;
}

VtStatus vt_source_from_callback(VtSource **source, VtReadCallback read, void *opaque, int64_t size,
                                 VtError *error) {
    VT_TRY(source_new(source, FROM_CALLBACK, size, error));
    (*source)->callback = read;
    (*source)->opaque = opaque;
    return VT_OK;
}

VtStatus vt_source_from_pipe(VtSource **source, VtPipe *pipe, VtError *error) {
    VT_TRY(source_new(source, FROM_PIPE, VT_MAX_POSITION, error));
    (*source)->pipe = pipe;
    return VT_OK;
}

void vt_source_free(VtSource *source) {
    if (!source)
        return;
    if (source->kind == FROM_FILE)
        close(source->descriptor);
    free(source);
}

bool vt_source_is_seekable(const VtSource *source) { return source->kind != FROM_PIPE; }

int64_t vt_source_size(const VtSource *source) { return source->size; }

bool vt_source_is_slow(const VtSource *source) { return source->kind == FROM_CALLBACK; }

bool vt_source_may_be_remote(const VtSource *source) {
    return source->kind == FROM_CALLBACK && !source->is_declared_local;
}

void vt_source_declare_local(VtSource *source) { source->is_declared_local = true; }

void vt_source_set_prefetch(VtSource *source, VtPrefetchCallback prefetch) { source->prefetch = prefetch; }

bool vt_source_can_prefetch(const VtSource *source) { return source->prefetch != NULL; }

int64_t vt_source_bytes_read(const VtSource *source) { return source->bytes_read; }

void vt_source_after_fork(VtSource *source) {
    source->callback_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void vt_source_set_deadline(VtSource *source, VtDeadline deadline) { source->deadline = deadline; }

static VtStatus fail_callback(const VtSource *source, VtError *error) {
    VT_TRY(vt_check_deadline(source->deadline, error));
    return vt_fail(error, VT_ERROR_CALLBACK, "reading failed");
}

VtStatus vt_source_read(VtSource *source, uint8_t *data, int64_t position, int64_t size, int64_t *got,
                        VtError *error) {
    *got = 0;
    if (position < 0 || position >= source->size || size <= 0)
        return VT_OK;
    size = VT_MIN(size, source->size - position);
    if (source->kind == FROM_MEMORY) {
        memcpy(data, source->memory + position, (size_t)size);
        *got = size;
    } else if (source->kind == FROM_PIPE) {
        VT_TRY(vt_pipe_read(source->pipe, data, position, size, got, error));
    } else if (source->kind == FROM_CALLBACK) {
        pthread_mutex_lock(&source->callback_mutex);
        int64_t count = vt_deadline_has_passed(source->deadline)
                            ? -1
                            : source->callback(source->opaque, data, position, size, source->deadline);
        pthread_mutex_unlock(&source->callback_mutex);
        if (count < 0)
            return fail_callback(source, error);
        *got = count;
    } else {
        for (ssize_t count = 1; count != 0 && *got < size;) {
            count = pread(source->descriptor, data + *got, (size_t)(size - *got),
                          source->file_offset + position + *got);
            if (count < 0 && errno != EINTR)
                return vt_fail_system(error, errno);
            *got += VT_MAX(count, 0);
        }
    }
    source->bytes_read += *got;
    return VT_OK;
}

VtStatus vt_source_prefetch(VtSource *source, const VtSpan *spans, size_t count, VtError *error) {
    if (!source->prefetch || count == 0)
        return VT_OK;
    pthread_mutex_lock(&source->callback_mutex);
    bool succeeded = !vt_deadline_has_passed(source->deadline) &&
                     source->prefetch(source->opaque, spans, count, source->deadline);
    pthread_mutex_unlock(&source->callback_mutex);
    return succeeded ? VT_OK : fail_callback(source, error);
}

VtStatus vt_source_prefetch_if_small(VtSource *source, VtError *error) {
    return vt_source_prefetch(source, &(VtSpan){0, source->size}, source->size <= SMALL_SOURCE_BYTES, error);
}

VtStatus vt_source_wait(VtSource *source, int64_t position, int64_t *size, const VtInterrupt *interrupt,
                        VtError *error) {
    if (source->kind == FROM_PIPE) {
        VT_TRY(vt_pipe_receive(source->pipe, position + 1, interrupt, error));
        *size = VT_MIN(*size, VT_MAX(source->pipe->end - position, 0));
    }
    return VT_OK;
}

void vt_source_discard_before(VtSource *source, int64_t position) {
    if (source->kind == FROM_PIPE)
        vt_pipe_discard_before(source->pipe, position);
}

void vt_source_fingerprint_spans(const VtSource *source, VtSpan spans[VT_FINGERPRINT_SPANS]) {
    int64_t last = VT_MAX(source->size - FINGERPRINT_SAMPLE_BYTES, 0),
            starts[VT_FINGERPRINT_SPANS] = {0, last / 2, last};
    for (int part = 0; part < VT_FINGERPRINT_SPANS; part++)
        spans[part] = (VtSpan){starts[part], starts[part] + FINGERPRINT_SAMPLE_BYTES};
}

static VtStatus hash_samples(VtSource *source, uint64_t *fingerprint, VtError *error) {
    uint8_t sample[FINGERPRINT_SAMPLE_BYTES];
    VtSpan spans[VT_FINGERPRINT_SPANS];
    vt_source_fingerprint_spans(source, spans);
    VT_TRY(vt_source_prefetch(source, spans, VT_FINGERPRINT_SPANS, error));
    *fingerprint = (uint64_t)source->size;
    for (int part = 0; part < VT_FINGERPRINT_SPANS; part++) {
        int64_t got;
        VT_TRY(vt_source_read(source, sample, spans[part].start, sizeof sample, &got, error));
        *fingerprint = vt_hash(*fingerprint, sample, (size_t)got);
    }
    return VT_OK;
}

VtStatus vt_source_fingerprint(VtSource *source, uint64_t *fingerprint, VtError *error) {
    if (source->kind == FROM_PIPE)
        return vt_fail(error, VT_ERROR_ARGUMENT, "random access needs a source that can seek");
    VT_TRY(hash_samples(source, fingerprint, error));
    source->fingerprint = *fingerprint;
    return VT_OK;
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A new status time does not prove a change, since renaming or deleting a file sets it too. Nor does a larger
 * size, since a recording grows. The fingerprint tells those cases apart from a writer who restored the
 * modification time, and from a longer file that replaced this one. */
VtStatus vt_source_check_unchanged(VtSource *source, VtError *error) {
    struct stat now;
    if (source->kind != FROM_FILE)
        return VT_OK;
    if (fstat(source->descriptor, &now) != 0)
        return vt_fail_system(error, errno);
    bool is_unwritten =
        now.st_size == source->file_status.st_size && same_time(now.st_mtim, source->file_status.st_mtim);
    if (is_unwritten && same_time(now.st_ctim, source->file_status.st_ctim))
        return VT_OK;
    uint64_t fingerprint;
    VT_TRY(hash_samples(source, &fingerprint, error));
    if (fingerprint != source->fingerprint || !(is_unwritten || now.st_size > source->file_status.st_size))
        return vt_fail(error, VT_ERROR_DECODE, "the file has changed since it was opened; open it again");
    source->file_status = now;
    return VT_OK;
}
