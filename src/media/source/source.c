#include "media/source/source.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"

enum { MAX_READ_AHEAD = 4 << 20 };

struct VtSource {
    int descriptor; /* or -1 */
    const uint8_t *memory;
    VtReadCallback callback;
    void *opaque;
    pthread_mutex_t callback_mutex;
    int64_t size;
    struct stat facts; /* of a file, when it was last found unchanged */
    uint64_t fingerprint;
    _Atomic int64_t bytes_read;
};

static VtStatus source_new(VtSource **source, int64_t size, VtError *error) {
    *source = calloc(1, sizeof **source);
    if (!*source)
        return vt_fail_memory(error);
    (*source)->descriptor = -1;
    (*source)->size = size;
    vt_source_recover(*source);
    return VT_OK;
}

VtStatus vt_source_from_path(VtSource **source, const char *path, int64_t size, VtError *error) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return vt_fail_system(error, errno);
    struct stat facts;
    VtStatus status;
    if (fstat(descriptor, &facts) != 0)
        status = vt_fail_system(error, errno);
    else if (S_ISDIR(facts.st_mode))
        status = vt_fail_system(error, EISDIR);
    else if (!S_ISREG(facts.st_mode))
        status = vt_fail(error, VT_ERROR_OPEN, "it is not a regular file; read a pipe into bytes first");
    else
        status = source_new(source, size > 0 ? VT_MIN(size, facts.st_size) : facts.st_size, error);
    if (status == VT_OK) {
        fcntl(descriptor, F_SETFL, 0);
        (*source)->descriptor = descriptor;
        (*source)->facts = facts;
    } else {
        close(descriptor);
    }
    return status;
}

VtStatus vt_source_from_memory(VtSource **source, const uint8_t *data, int64_t size, VtError *error) {
    VT_TRY(source_new(source, size, error));
    (*source)->memory = data;
    return VT_OK;
}

VtStatus vt_source_from_callback(VtSource **source, VtReadCallback read, void *opaque, int64_t size,
                                 VtError *error) {
    VT_TRY(source_new(source, size, error));
    (*source)->callback = read;
    (*source)->opaque = opaque;
    return VT_OK;
}

void vt_source_free(VtSource *source) {
    if (source && source->descriptor >= 0)
        close(source->descriptor);
    free(source);
}

int64_t vt_source_size(const VtSource *source) { return source->size; }

bool vt_source_is_slow(const VtSource *source) { return source->callback != NULL; }

int64_t vt_source_bytes_read(const VtSource *source) { return source->bytes_read; }

void vt_source_recover(VtSource *source) {
    source->callback_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

VtStatus vt_source_read(VtSource *source, uint8_t *data, int64_t position, int64_t size, int64_t *got,
                        VtError *error) {
    *got = 0;
    if (position < 0 || position >= source->size || size <= 0)
        return VT_OK;
    size = VT_MIN(size, source->size - position);
    if (source->memory) {
        memcpy(data, source->memory + position, (size_t)size);
        *got = size;
    } else if (source->callback) {
        pthread_mutex_lock(&source->callback_mutex);
        int64_t count = source->callback(source->opaque, data, position, size);
        pthread_mutex_unlock(&source->callback_mutex);
        if (count < 0)
            return vt_fail(error, VT_ERROR_CALLBACK, "reading failed");
        *got = count;
    } else {
        for (ssize_t count = 1; count != 0 && *got < size;) {
            count = pread(source->descriptor, data + *got, (size_t)(size - *got), position + *got);
            if (count < 0 && errno != EINTR)
                return vt_fail_system(error, errno);
            *got += VT_MAX(count, 0);
        }
    }
    source->bytes_read += *got;
    return VT_OK;
}

static VtStatus hash_samples(VtSource *source, uint64_t *fingerprint, VtError *error) {
    uint8_t sample[4096];
    int64_t last = VT_MAX(source->size - (int64_t)sizeof sample, 0), got;
    *fingerprint = (uint64_t)source->size;
    for (int part = 0; part <= 2; part++) {
        VT_TRY(
            vt_source_read(source, sample, part == 2 ? last : last / 2 * part, sizeof sample, &got, error));
        *fingerprint = vt_hash(*fingerprint, sample, (size_t)got);
    }
    return VT_OK;
}

VtStatus vt_source_fingerprint(VtSource *source, uint64_t *fingerprint, VtError *error) {
    VT_TRY(hash_samples(source, fingerprint, error));
    source->fingerprint = *fingerprint;
    return VT_OK;
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Renaming or deleting a file moves its status time too, and a recording grows. The fingerprint tells those
 * from a writer who has put the modification time back, and from a longer file in its place. */
VtStatus vt_source_check_unchanged(VtSource *source, VtError *error) {
    struct stat now;
    if (source->descriptor < 0)
        return VT_OK;
    if (fstat(source->descriptor, &now) != 0)
        return vt_fail_system(error, errno);
    bool is_unwritten = now.st_size == source->facts.st_size && same_time(now.st_mtim, source->facts.st_mtim);
    if (is_unwritten && same_time(now.st_ctim, source->facts.st_ctim))
        return VT_OK;
    uint64_t fingerprint;
    VT_TRY(hash_samples(source, &fingerprint, error));
    if (fingerprint != source->fingerprint || !(is_unwritten || now.st_size > source->facts.st_size))
        return vt_fail(error, VT_ERROR_DECODE, "the file has changed since it was opened; open it again");
    source->facts = now;
    return VT_OK;
}

static int64_t copy_buffered(const VtReadAhead *read_ahead, uint8_t *data, int64_t position, int64_t size) {
    if (position < read_ahead->start || position - read_ahead->start >= read_ahead->size)
        return 0;
    size = VT_MIN(size, read_ahead->start + read_ahead->size - position);
    memcpy(data, read_ahead->data + (position - read_ahead->start), (size_t)size);
    return size;
}

VtStatus vt_read_ahead_read(VtReadAhead *read_ahead, uint8_t *data, int64_t position, int64_t size,
                            int64_t horizon, int64_t *got, VtError *error) {
    if (!read_ahead->source->callback || position < 0 || position >= read_ahead->source->size)
        return vt_source_read(read_ahead->source, data, position, size, got, error);
    *got = copy_buffered(read_ahead, data, position, size);
    if (*got == size)
        return VT_OK;
    position += *got;
    int64_t ahead = horizon > position ? VT_MIN(horizon - position, MAX_READ_AHEAD) : 0, more;
    if (ahead <= size - *got) {
        VT_TRY(vt_source_read(read_ahead->source, data + *got, position, size - *got, &more, error));
    } else {
        uint8_t *room = vt_array_reserve(read_ahead->data, &read_ahead->capacity, (size_t)ahead, 1);
        if (!room)
            return vt_fail_memory(error);
        read_ahead->data = room;
        read_ahead->start = position;
        VT_TRY(vt_source_read(read_ahead->source, room, position, ahead, &read_ahead->size, error));
        more = copy_buffered(read_ahead, data + *got, position, size - *got);
    }
    *got += more;
    return VT_OK;
}

void vt_read_ahead_clear(VtReadAhead *read_ahead) {
    free(read_ahead->data);
    *read_ahead = (VtReadAhead){.source = read_ahead->source};
}
