/* _core.Decoder. Every call into the core runs without the GIL. */
#include "python/binding.h"

#include <time.h>

#include "base/buffer.h"

/* Taking the GIL can mean waiting for another thread's turn to end, so it is done seldom. */
#define SECONDS_BETWEEN_SIGNAL_CHECKS 0.2

typedef struct Exception {
    PyObject *type, *value, *traceback;
} Exception;

typedef struct Decoder {
    PyObject_HEAD VtDecoder *decoder;
    PyObject *name;
    Py_buffer memory;         /* the source, if `memory.obj` is set */
    PyObject *reader;         /* or this: reader(position, size) -> bytes */
    Exception reader_failure; /* kept for the thread that made the call */
} Decoder;

/* ---- Calling the core ---- */

typedef struct Call {
    PyThreadState *thread;
    double next_check;
    Exception signalled;
    VtInterrupt interrupt;
    VtError error;
} Call;

static void keep_first_exception(Exception *kept) {
    if (kept->type)
        PyErr_Clear();
    else
        PyErr_Fetch(&kept->type, &kept->value, &kept->traceback);
}

static void drop_exception(Exception *kept) {
    Py_CLEAR(kept->type);
    Py_CLEAR(kept->value);
    Py_CLEAR(kept->traceback);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool check_signals(void *opaque) {
    Call *call = opaque;
    if (!call->signalled.type && now() >= call->next_check) {
        PyEval_RestoreThread(call->thread);
        if (PyErr_CheckSignals() < 0)
            keep_first_exception(&call->signalled);
        call->thread = PyEval_SaveThread();
        call->next_check = now() + SECONDS_BETWEEN_SIGNAL_CHECKS;
    }
    return call->signalled.type != NULL;
}

static void begin_call(Call *call) {
    call->next_check = now() + SECONDS_BETWEEN_SIGNAL_CHECKS;
    call->signalled = (Exception){0};
    call->interrupt = (VtInterrupt){check_signals, call};
    call->thread = PyEval_SaveThread();
}

/* False with an exception set. */
static bool end_call(Call *call, Decoder *self, VtStatus status) {
    PyEval_RestoreThread(call->thread);
    if (status == VT_OK && !call->signalled.type)
        return true;
    Exception *kept = call->signalled.type ? &call->signalled : &self->reader_failure;
    Exception raised = *kept;
    *kept = (Exception){0};
    drop_exception(&self->reader_failure);
    if (raised.type)
        PyErr_Restore(raised.type, raised.value, raised.traceback);
    else
        vt_py_raise(&call->error, self->name);
    return false;
}

static int64_t call_reader(void *opaque, uint8_t *data, int64_t position, int64_t size) {
    Decoder *self = opaque;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *bytes = PyObject_CallFunction(self->reader, "LL", (long long)position, (long long)size);
    char *read;
    Py_ssize_t count = -1;
    if (bytes && PyBytes_AsStringAndSize(bytes, &read, &count) == 0) {
        count = count < size ? count : (Py_ssize_t)size;
        memcpy(data, read, (size_t)count);
    } else {
        keep_first_exception(&self->reader_failure);
    }
    Py_XDECREF(bytes);
    PyGILState_Release(gil);
    return count;
}

/* ---- Life ---- */

static void release_source(Decoder *self) {
    if (self->memory.obj)
        PyBuffer_Release(&self->memory);
    Py_CLEAR(self->reader);
}

static void dealloc(PyObject *object) {
    Decoder *self = (Decoder *)object;
    PyObject_GC_UnTrack(self);
    vt_decoder_free(self->decoder);
    release_source(self);
    drop_exception(&self->reader_failure);
    Py_XDECREF(self->name);
    vt_py_free_instance(object);
}

static int traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(((Decoder *)object)->reader);
    return 0;
}

static bool open_decoder(Decoder *self, PyObject *path, long long size, const VtDecoderOptions *options) {
    const char *path_bytes = path ? PyBytes_AsString(path) : NULL;
    VtSource *source = NULL;
    VtStatus status;
    Call call;
    begin_call(&call);
    if (path_bytes)
        status = vt_source_from_path(&source, path_bytes, &call.error);
    else if (self->reader)
        status = vt_source_from_callback(&source, call_reader, self, size, &call.error);
    else
        status = vt_source_from_memory(&source, self->memory.buf, self->memory.len, &call.error);
    if (status == VT_OK)
        status = vt_decoder_open(&self->decoder, source, options, &call.interrupt, &call.error);
    return end_call(&call, self, status);
}

/* Decoder(source, size, name, stream_index, threads, nearest_on_error, max_pixels, max_frames, index), where
 * `source` is a path as str, a reader of `size` bytes, or a buffer. */
static PyObject *new_decoder(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *source, *name, *index, *path = NULL;
    long long size, max_pixels, max_frames;
    int stream_index, threads, nearest;
    if (!PyArg_ParseTuple(arguments, "OLUiipLLO", &source, &size, &name, &stream_index, &threads, &nearest,
                          &max_pixels, &max_frames, &index))
        return NULL;
    if (index != Py_None && Py_TYPE(index) != ((VtModuleState *)PyType_GetModuleState(type))->index_type)
        return PyErr_Format(PyExc_TypeError, "index must be an Index or None");
    Decoder *self = (Decoder *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->name = Py_NewRef(name);
    bool ready = true;
    if (PyUnicode_Check(source))
        ready = PyUnicode_FSConverter(source, (void *)&path);
    else if (PyCallable_Check(source))
        self->reader = Py_NewRef(source);
    else
        ready = PyObject_GetBuffer(source, &self->memory, PyBUF_SIMPLE) == 0;
    VtDecoderOptions options = {stream_index, threads,
                                nearest,      max_pixels,
                                max_frames,   index == Py_None ? NULL : ((VtPyIndex *)index)->index};
    bool opened = ready && open_decoder(self, path, size, &options);
    Py_XDECREF(path);
    if (opened)
        return (PyObject *)self;
    Exception failure = {0};
    keep_first_exception(&failure);
    Py_DECREF(self);
    PyErr_Restore(failure.type, failure.value, failure.traceback);
    return NULL;
}

static PyObject *close_decoder(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    Decoder *self = (Decoder *)object;
    Call call;
    begin_call(&call);
    if (!end_call(&call, self, vt_decoder_close(self->decoder, &call.interrupt, &call.error)))
        return NULL;
    release_source(self);
    Py_RETURN_NONE;
}

/* ---- Facts ---- */

static PyObject *get_index(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    VtModuleState *state = PyType_GetModuleState(Py_TYPE(self));
    return vt_py_index_wrap(state->index_type, vt_decoder_index(((Decoder *)self)->decoder));
}

static PyObject *get_size(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const VtStreamInfo *info = vt_decoder_info(((Decoder *)self)->decoder);
    return Py_BuildValue("ii", info->height, info->width);
}

static PyObject *get_info(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const VtStreamInfo *info = vt_decoder_info(((Decoder *)self)->decoder);
    return Py_BuildValue("{si si si ss ss si si si s(ii) sL sL sd sd sd}", "stream_index", info->stream_index,
                         "width", info->width, "height", info->height, "codec", info->codec, "container",
                         info->container, "has_rotation", info->has_rotation, "mirrored", info->mirrored,
                         "rotation", info->rotation_degrees, "time_base", info->time_base_num,
                         info->time_base_den, "bit_rate", (long long)info->bit_rate, "frames",
                         (long long)info->header_frames, "fps", info->header_fps, "begin",
                         info->header_begin_seconds, "duration", info->header_duration_seconds);
}

static PyObject *get_picture_info(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    Decoder *self = (Decoder *)object;
    VtPictureInfo info;
    Call call;
    begin_call(&call);
    if (!end_call(&call, self, vt_decoder_picture_info(self->decoder, &info, &call.interrupt, &call.error)))
        return NULL;
    return Py_BuildValue("{sz sz sz sz sz sz si s(ii)}", "pixel_format", info.pixel_format, "color_space",
                         info.color_space, "color_range", info.color_range, "color_primaries",
                         info.color_primaries, "color_transfer", info.color_transfer, "field_order",
                         info.field_order, "bit_depth", info.bit_depth, "aspect", info.aspect_num,
                         info.aspect_den);
}

static PyObject *get_stats(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    VtStats stats = vt_decoder_stats(((Decoder *)self)->decoder);
    return Py_BuildValue("LLLL", (long long)stats.seeks, (long long)stats.frames_decoded,
                         (long long)stats.frames_converted, (long long)stats.bytes_read);
}

/* ---- Reading ---- */

static bool has_room_for(PyArrayObject *out, const VtRequest *request) {
    size_t factors[] = {request->clip_count, request->frames_per_clip,
                        (size_t)vt_color_channels(request->format.color),
                        (uint32_t)request->views[0].x.output_size, (uint32_t)request->views[0].y.output_size};
    size_t size = vt_dtype_size(request->format.dtype);
    for (size_t i = 0; i < sizeof factors / sizeof *factors; i++)
        if (__builtin_mul_overflow(size, factors[i], &size))
            return false;
    return PyArray_IS_C_CONTIGUOUS(out) && PyArray_ISWRITEABLE(out) && size == (size_t)PyArray_NBYTES(out);
}

/* read(frames, views, format, target, more_follows) -> array. `frames` is [clips, frames] and learns of
 * stand-ins; `views` is packed VtViews; `target` is the shape of a new array, or an array to fill. */
static PyObject *read_frames(PyObject *object, PyObject *arguments) {
    Decoder *self = (Decoder *)object;
    PyArrayObject *frames;
    PyObject *target;
    const char *views;
    Py_ssize_t views_size;
    int dtype, layout, color, more_follows;
    VtOutputFormat format;
    double *scale = format.scale, *bias = format.bias, *fill = format.fill;
    if (!PyArg_ParseTuple(arguments, "O!y#(iii(ddd)(ddd)(ddd))Op", &PyArray_Type, &frames, &views,
                          &views_size, &dtype, &layout, &color, scale, scale + 1, scale + 2, bias, bias + 1,
                          bias + 2, fill, fill + 1, fill + 2, &target, &more_follows))
        return NULL;
    format.dtype = (VtDtype)dtype;
    format.layout = (VtLayout)layout;
    format.color = (VtColor)color;
    int64_t *numbers = vt_py_frame_numbers(frames);
    if (!numbers)
        return NULL;
    if (PyArray_NDIM(frames) != 2 || views_size == 0 || (size_t)views_size % sizeof(VtView) ||
        (uintptr_t)views % _Alignof(VtView))
        return PyErr_Format(PyExc_ValueError, "malformed request");
    VtBuffer *buffer = NULL;
    PyObject *out = PyArray_Check(target) ? Py_NewRef(target) : vt_py_array_new(target, dtype, &buffer);
    if (!out)
        return NULL;
    VtRequest request = {.frames = numbers,
                         .clip_count = (size_t)PyArray_DIM(frames, 0),
                         .frames_per_clip = (size_t)PyArray_DIM(frames, 1),
                         .views = (const VtView *)views,
                         .view_count = (size_t)views_size / sizeof(VtView),
                         .format = format,
                         .data = PyArray_DATA((PyArrayObject *)out),
                         .data_is_fresh = buffer && vt_buffer_is_fresh(buffer),
                         .more_follows = more_follows};
    if (has_room_for((PyArrayObject *)out, &request)) {
        Call call;
        begin_call(&call);
        if (end_call(&call, self, vt_decoder_read(self->decoder, &request, &call.interrupt, &call.error)))
            return out;
    } else {
        PyErr_SetString(PyExc_ValueError, "the output does not fit the request");
    }
    Py_DECREF(out);
    return NULL;
}

static PyMethodDef methods[] = {
    {"close", close_decoder, METH_NOARGS, NULL},
    {"index", get_index, METH_NOARGS, NULL},
    {"size", get_size, METH_NOARGS, NULL},
    {"info", get_info, METH_NOARGS, NULL},
    {"picture_info", get_picture_info, METH_NOARGS, NULL},
    {"stats", get_stats, METH_NOARGS, NULL},
    {"read", read_frames, METH_VARARGS, NULL},
    {NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)new_decoder},
    {Py_tp_dealloc, (void *)dealloc},
    {Py_tp_traverse, (void *)traverse},
    {Py_tp_methods, methods},
    {0, NULL},
};

PyType_Spec vt_py_decoder_spec = {"vidtensor._core.Decoder", sizeof(Decoder), 0,
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_GC, slots};
