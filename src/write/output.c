#include "write/output.h"

#include <errno.h>
#include <unistd.h>

#include "base/util.h"

enum { IO_BUFFER_SIZE = 256 << 10 };

static int fail(VtOutput *output, int code) {
    output->system_errno = code;
    return AVERROR(EIO);
}

static int write_to_file(void *opaque, VtWrittenByte *data, int size) {
    VtOutput *output = opaque;
    for (ssize_t done = 0, count; done < size; done += count, output->position += count) {
        do
            count = pwrite(output->descriptor, data + done, (size_t)(size - done), output->position);
        while (count < 0 && errno == EINTR);
        if (count <= 0)
            return fail(output, count < 0 ? errno : ENOSPC);
    }
    return size;
}

static int write_to_stream(void *opaque, VtWrittenByte *data, int size) {
    VtOutput *output = opaque;
    size_t total = output->streamed_size + (size_t)size;
    uint8_t *room = vt_array_reserve(output->streamed, &output->streamed_capacity, total, 1);
    if (!room)
        return fail(output, ENOMEM);
    memcpy(room + output->streamed_size, data, (size_t)size);
    output->streamed = room;
    output->streamed_size = total;
    return size;
}

static int64_t seek_in_file(void *opaque, int64_t offset, int whence) {
    if ((whence & ~AVSEEK_FORCE) != SEEK_SET)
        return AVERROR(EINVAL);
    ((VtOutput *)opaque)->position = offset;
    return offset;
}

static void free_io(AVIOContext **io) {
    if (*io)
        av_freep((void *)&(*io)->buffer);
    avio_context_free(io);
}

/* ---- Reading the file back, which is how an MP4's table of contents gets to its front ---- */

static int read_back(void *opaque, uint8_t *data, int size) {
    VtOutput *output = opaque;
    ssize_t count;
    do
        count = pread(output->descriptor, data, (size_t)size, output->read_position);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return fail(output, errno);
    output->read_position += count;
    return count ? (int)count : AVERROR_EOF;
}

static int64_t seek_back(void *opaque, int64_t offset, int whence) {
    if ((whence & ~AVSEEK_FORCE) != SEEK_SET)
        return AVERROR(EINVAL);
    ((VtOutput *)opaque)->read_position = offset;
    return offset;
}

static int open_again(AVFormatContext *format, AVIOContext **io, const char *url, int flags,
                      AVDictionary **options) {
    (void)url, (void)options;
    VtOutput *output = format->pb->opaque;
    if (flags != AVIO_FLAG_READ || output->descriptor == VT_TO_STREAM)
        return AVERROR(EPERM);
    output->read_position = 0;
    uint8_t *buffer = av_malloc(IO_BUFFER_SIZE);
    *io = buffer ? avio_alloc_context(buffer, IO_BUFFER_SIZE, 0, output, read_back, NULL, seek_back) : NULL;
    if (!*io)
        av_free(buffer);
    return *io ? 0 : AVERROR(ENOMEM);
}

static int close_again(AVFormatContext *format, AVIOContext *io) {
    (void)format;
    free_io(&io);
    return 0;
}

/* ---- Attaching ---- */

VtStatus vt_output_attach(VtOutput *output, AVFormatContext *format, VtError *error) {
    bool is_stream = output->descriptor == VT_TO_STREAM;
    uint8_t *buffer = av_malloc(IO_BUFFER_SIZE);
    if (buffer)
        output->io =
            avio_alloc_context(buffer, IO_BUFFER_SIZE, 1, output, NULL,
                               is_stream ? write_to_stream : write_to_file, is_stream ? NULL : seek_in_file);
    if (!output->io) {
        av_free(buffer);
        return vt_fail_memory(error);
    }
    format->pb = output->io;
    format->flags |= AVFMT_FLAG_CUSTOM_IO;
    format->io_open = open_again;
    format->io_close2 = close_again;
    return VT_OK;
}

void vt_output_clear(VtOutput *output) {
    free_io(&output->io);
    free(output->streamed);
}
