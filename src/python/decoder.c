/* _core.Decoder. Every call into the core runs without the GIL. */
#include "python/binding.h"

#include "base/util.h"

/* Says what decoded a read, and why. */
typedef struct Backend {
    const char *name, *reason;
} Backend;

static const Backend for_the_cpu = {"cpu", "the result was for the CPU"};
static const Backend for_a_gpu[] = {
    [VT_HWACCEL_AUTO] = {"cpu", "NVDEC hides damage, so it decodes only if hwaccel='nvdec' is given"},
    [VT_HWACCEL_NVDEC] = {"nvdec", "hwaccel='nvdec' was given"},
    [VT_HWACCEL_OFF] = {"cpu", "hwaccel='off' was given"}};

typedef struct Decoder {
    PyObject_HEAD VtDecoder *decoder;
    PyObject *name;
    VtPySource source;
    double max_seconds; /* 0 means no limit. */
    Backend backend;    /* This describes the last read. Before the first, its strings are NULL. */
} Decoder;

/* ---- Calling the core ---- */

static bool end_call(VtPyCall *call, Decoder *self, VtStatus status) {
    return vt_py_end_call(call, status, self->name, &self->source.failure);
}

/* ---- Opening and closing ---- */

static void dealloc(PyObject *object) {
    Decoder *self = (Decoder *)object;
    PyObject_GC_UnTrack(self);
    vt_decoder_free(self->decoder);
    vt_py_source_clear(&self->source);
    vt_py_drop_exception(&self->source.failure);
    Py_XDECREF(self->name);
    vt_py_free_instance(object);
}

static int traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(((Decoder *)object)->source.reader);
    return 0;
}

static bool open_decoder(Decoder *self, const VtDecoderOptions *options) {
    VtSource *source;
    VtPyCall call;
    if (!vt_py_begin_timed_call(&call, self->max_seconds))
        return false;
    VtStatus status = vt_py_source_open(&self->source, &source, &call.error);
    if (status == VT_OK)
        status = vt_decoder_open(&self->decoder, source, options, &call.interrupt, &call.error);
    return end_call(&call, self, status);
}

/* Decoder(source, offset, size, name, stream_index, threads, on_error, max_pixels, max_frames, max_seconds,
 * color_space, color_range, peak_nits, index, scans, is_for_reuse, is_approximate) */
static PyObject *new_decoder(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *source, *name, *index;
    long long offset, size, max_pixels, max_frames;
    int stream_index, threads, on_error, color_space, color_range, scans, is_for_reuse, is_approximate;
    float peak_nits;
    double max_seconds;
    if (!PyArg_ParseTuple(arguments, "OLLUiiiLLdiifOppp", &source, &offset, &size, &name, &stream_index,
                          &threads, &on_error, &max_pixels, &max_frames, &max_seconds, &color_space,
                          &color_range, &peak_nits, &index, &scans, &is_for_reuse, &is_approximate))
        return NULL;
    if (index != Py_None && Py_TYPE(index) != ((VtModuleState *)PyType_GetModuleState(type))->index_type)
        return PyErr_Format(PyExc_TypeError, "index must be an Index or None");
    Decoder *self = (Decoder *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->name = Py_NewRef(name);
    self->max_seconds = max_seconds;
    VtDecoderOptions options = {.stream = {.stream_index = stream_index,
                                           .max_pixels = max_pixels,
                                           .color_space = color_space,
                                           .color_range = color_range},
                                .threads = threads,
                                .on_error = (VtOnError)on_error,
                                .scans = scans,
                                .is_approximate = is_approximate,
                                .is_for_reuse = is_for_reuse,
                                .max_frames = max_frames,
                                .peak_nits = peak_nits,
                                .index = index == Py_None ? NULL : ((VtPyIndex *)index)->index};
    if (vt_py_source_init(&self->source, source, offset, size) && open_decoder(self, &options))
        return (PyObject *)self;
    return vt_py_abandon((PyObject *)self);
}

VtDecoder *vt_py_decoder_of(PyObject *object) {
    if (PyType_GetSlot(Py_TYPE(object), Py_tp_dealloc) == (void *)dealloc)
        return ((Decoder *)object)->decoder;
    PyErr_SetString(PyExc_TypeError, "a Decoder is needed");
    return NULL;
}

static PyObject *close_decoder(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    Decoder *self = (Decoder *)object;
    VtPyCall call;
    vt_py_begin_call(&call);
    if (!end_call(&call, self, vt_decoder_close(self->decoder, &call.interrupt, &call.error)))
        return NULL;
    vt_py_source_clear(&self->source);
    return Py_NewRef(Py_None);
}

/* ---- Information ---- */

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
    return Py_BuildValue(
        "{si si si ss ss si si si s(ii) sL sL sd sd sd si si si sf}", "stream_index", info->stream_index,
        "width", info->width, "height", info->height, "codec", info->codec, "container", info->container,
        "has_rotation", info->has_rotation, "mirrored", info->mirrored, "rotation", info->rotation_degrees,
        "time_base", info->time_base_num, info->time_base_den, "bit_rate", (long long)info->bit_rate,
        "frames", (long long)info->header_frames, "fps", info->header_fps, "begin",
        info->header_begin_seconds, "duration", info->header_duration_seconds, "is_oriented_by_bitstream",
        info->is_oriented_by_bitstream, "is_transposed", info->is_transposed, "is_tagged_hdr",
        info->is_tagged_hdr, "peak_nits", info->peak_nits);
}

static PyObject *get_picture_info(PyObject *object, PyObject *arguments) {
    Decoder *self = (Decoder *)object;
    int hint = VT_ACCESS_RANDOM;
    if (!PyArg_ParseTuple(arguments, "|i", &hint))
        return NULL;
    VtPictureInfo info;
    VtPyCall call;
    if (!vt_py_begin_timed_call(&call, self->max_seconds) ||
        !end_call(
            &call, self,
            vt_decoder_picture_info(self->decoder, &info, (VtAccessHint)hint, &call.interrupt, &call.error)))
        return NULL;
    return Py_BuildValue("{sz sz sz sz sz sz si s(ii) si}", "pixel_format", info.pixel_format, "color_space",
                         info.color_space, "color_range", info.color_range, "color_primaries",
                         info.color_primaries, "color_transfer_characteristic", info.color_transfer,
                         "field_order", info.field_order, "bit_depth", info.bit_depth, "aspect",
                         info.aspect_num, info.aspect_den, "has_aspect", info.has_aspect);
}

static PyObject *get_stats(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    VtStats stats = vt_decoder_stats(((Decoder *)self)->decoder);
    return Py_BuildValue("{sL sL sL sL}", "seeks", (long long)stats.seeks, "frames_decoded",
                         (long long)stats.frames_decoded, "frames_converted",
                         (long long)stats.frames_converted, "bytes_read", (long long)stats.bytes_read);
}

static PyObject *get_backend(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    const Backend *backend = &((Decoder *)self)->backend;
    return backend->name ? Py_BuildValue("ss", backend->name, backend->reason) : Py_NewRef(Py_None);
}

/* ---- Reading ---- */

/* read(frames, damaged, hint, hwaccel, views, format, target, queue) -> array. `frames` has the shape [clips,
 * frames], and the numbers of any substitute frames are written into it. `damaged` is None, or a boolean for
 * each frame to fill in. */
static PyObject *read_frames(PyObject *object, PyObject *arguments) {
    Decoder *self = (Decoder *)object;
    PyArrayObject *frames;
    PyObject *damaged, *views, *format, *target;
    int hint, hwaccel;
    VtQueue queue;
    if (!PyArg_ParseTuple(arguments, "O!OiiOOOO&", &PyArray_Type, &frames, &damaged, &hint, &hwaccel, &views,
                          &format, &target, vt_py_parse_queue, &queue))
        return NULL;
    int64_t *numbers = vt_py_frame_numbers(frames);
    if (!numbers)
        return NULL;
    PyArrayObject *marks = PyArray_Check(damaged) ? (PyArrayObject *)damaged : NULL;
    bool marks_fit = !marks || (PyArray_ISCARRAY(marks) && PyArray_NBYTES(marks) == PyArray_SIZE(frames));
    if (PyArray_NDIM(frames) != 2 || !marks_fit)
        return PyErr_Format(PyExc_ValueError, "malformed request");
    VtBatch batch = {.clip_count = (size_t)PyArray_DIM(frames, 0),
                     .frames_per_clip = (size_t)PyArray_DIM(frames, 1),
                     .queue = queue};
    PyObject *out = vt_py_batch_prepare(&batch, views, format, target);
    if (!out)
        return NULL;
    VtReadOptions options = {.hint = (VtAccessHint)hint,
                             .hwaccel = (VtHwaccel)hwaccel,
                             .damaged = marks ? PyArray_DATA(marks) : NULL};
    VtPyCall call;
    if (vt_py_begin_timed_call(&call, self->max_seconds) &&
        end_call(&call, self,
                 vt_decoder_read(self->decoder, numbers, &batch, options, &call.interrupt, &call.error)))
        self->backend = queue.gpu ? for_a_gpu[(unsigned)hwaccel % VT_COUNT_OF(for_a_gpu)] : for_the_cpu;
    else
        Py_CLEAR(out);
    return out;
}

/* read_raw(frames, hint) -> a list of raw frames */
static PyObject *read_raw(PyObject *object, PyObject *arguments) {
    Decoder *self = (Decoder *)object;
    PyArrayObject *frames;
    int hint;
    if (!PyArg_ParseTuple(arguments, "O!i", &PyArray_Type, &frames, &hint))
        return NULL;
    int64_t *numbers = vt_py_frame_numbers(frames);
    if (!numbers)
        return NULL;
    Py_ssize_t count = PyArray_SIZE(frames);
    VtRawFrame **raw = (VtRawFrame **)vt_array_new((size_t)count, sizeof *raw);
    if (!raw)
        return PyErr_NoMemory();
    VtPyCall call;
    if (!vt_py_begin_timed_call(&call, self->max_seconds)) {
        free((void *)raw);
        return NULL;
    }
    VtStatus status = vt_decoder_read_raw(self->decoder, numbers, (size_t)count, raw, (VtAccessHint)hint,
                                          &call.interrupt, &call.error);
    PyObject *list = end_call(&call, self, status) ? PyList_New(count) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *wrapped = list ? vt_py_raw_frame_wrap(raw[i]) : NULL;
        if (wrapped) {
            PyList_SetItem(list, i, wrapped);
        } else {
            vt_raw_frame_free(raw[i]);
            Py_CLEAR(list);
        }
    }
    free((void *)raw);
    return list;
}

static PyMethodDef methods[] = {
    {"close", close_decoder, METH_NOARGS, NULL},
    {"index", get_index, METH_NOARGS, NULL},
    {"size", get_size, METH_NOARGS, NULL},
    {"info", get_info, METH_NOARGS, NULL},
    {"picture_info", get_picture_info, METH_VARARGS, NULL},
    {"stats", get_stats, METH_NOARGS, NULL},
    {"backend", get_backend, METH_NOARGS, NULL},
    {"read", read_frames, METH_VARARGS, NULL},
    {"read_raw", read_raw, METH_VARARGS, NULL},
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
