/* Prepares batches, and defines _core.Converter, which converts frames that need no decoding to batches or to
 * other frames. */
#include "python/binding.h"

#include "access/raw/raw_reader.h"
#include "base/util.h"

/* ---- Batches ---- */

const VtView *vt_py_views(PyObject *bytes, size_t *count) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0)
        return NULL;
    *count = (size_t)size / sizeof(VtView);
    if (size > 0 && (size_t)size % sizeof(VtView) == 0 && (uintptr_t)data % _Alignof(VtView) == 0)
        return (const VtView *)data;
    PyErr_SetString(PyExc_ValueError, "malformed views");
    return NULL;
}

static bool parse_format(VtOutputFormat *format, PyObject *tuple) {
    int dtype, layout, color, tone_map;
    double *scale = format->scale, *bias = format->bias, *fill = format->fill;
    if (!PyArg_ParseTuple(tuple, "iiip(ddd)(ddd)(ddd)", &dtype, &layout, &color, &tone_map, scale, scale + 1,
                          scale + 2, bias, bias + 1, bias + 2, fill, fill + 1, fill + 2))
        return false;
    format->dtype = (VtDtype)dtype;
    format->layout = (VtLayout)layout;
    format->color = (VtColor)color;
    format->tone_map = tone_map;
    return true;
}

static bool has_size(const VtBatch *batch, size_t bytes) {
    size_t factors[] = {batch->clip_count, batch->frames_per_clip,
                        (size_t)vt_color_channels(batch->format.color),
                        (uint32_t)batch->views[0].x.output_size, (uint32_t)batch->views[0].y.output_size};
    size_t size = vt_dtype_size(batch->format.dtype);
    for (size_t i = 0; i < VT_COUNT_OF(factors); i++)
        if (__builtin_mul_overflow(size, factors[i], &size))
            return false;
    return size == bytes;
}

static PyObject *prepare_on_gpu(VtBatch *batch, PyObject *target) {
    Py_ssize_t size;
    bool parsed = PyArg_ParseTuple(target, "O&n", vt_py_parse_address, &batch->data, &size);
    if (parsed && !has_size(batch, (size_t)size))
        return PyErr_Format(PyExc_ValueError, "the output does not fit the request");
    return parsed ? Py_NewRef(target) : NULL;
}

PyObject *vt_py_batch_prepare(VtBatch *batch, PyObject *views, PyObject *format, PyObject *target) {
    batch->views = vt_py_views(views, &batch->view_count);
    if (!batch->views || !parse_format(&batch->format, format))
        return NULL;
    if (batch->queue.gpu)
        return prepare_on_gpu(batch, target);
    VtBuffer *buffer = NULL;
    PyObject *out = PyArray_Check(target) ? Py_NewRef(target)
                                          : vt_py_array_new(target, (int)batch->format.dtype, &buffer);
    if (!out)
        return NULL;
    PyArrayObject *array = (PyArrayObject *)out;
    batch->data = PyArray_DATA(array);
    batch->data_is_fresh = buffer && vt_buffer_is_fresh(buffer);
    if (PyArray_IS_C_CONTIGUOUS(array) && PyArray_ISWRITEABLE(array) &&
        has_size(batch, (size_t)PyArray_NBYTES(array)))
        return out;
    Py_DECREF(out);
    return PyErr_Format(PyExc_ValueError, "the output does not fit the request");
}

/* ---- The converter ---- */

typedef struct Converter {
    /* A call takes this away while it runs, so that a concurrent call makes a converter of its own. */
    PyObject_HEAD VtConverter *idle;
} Converter;

static void dealloc(PyObject *self) {
    vt_converter_free(((Converter *)self)->idle);
    vt_py_free_instance(self);
}

/* Returns a converter and releases the GIL, or returns NULL with an exception set. */
static VtConverter *begin_call(Converter *self, VtPyCall *call, double max_seconds) {
    VtConverter *converter = self->idle ? self->idle : vt_converter_new();
    self->idle = NULL;
    if (!converter)
        PyErr_NoMemory();
    else if (vt_py_begin_timed_call(call, max_seconds))
        return converter;
    vt_converter_free(converter);
    return NULL;
}

static bool end_call(Converter *self, VtPyCall *call, VtConverter *converter, PyObject *name,
                     VtStatus status) {
    bool succeeded = vt_py_end_call(call, status, name, NULL);
    vt_converter_free(self->idle);
    self->idle = converter;
    return succeeded;
}

/* write(frames, clip_count, views, format, target, queue) -> array. `frames` is a tuple, and each clip shows
 * all of it. */
static PyObject *write_frames(PyObject *object, PyObject *arguments) {
    Converter *self = (Converter *)object;
    PyObject *tuple, *views, *format, *target;
    Py_ssize_t clip_count;
    VtQueue queue;
    if (!PyArg_ParseTuple(arguments, "O!nOOOO&", &PyTuple_Type, &tuple, &clip_count, &views, &format, &target,
                          vt_py_parse_queue, &queue))
        return NULL;
    VtBatch batch = {
        .clip_count = (size_t)clip_count, .frames_per_clip = (size_t)PyTuple_Size(tuple), .queue = queue};
    VtImage *images = vt_array_new(batch.frames_per_clip, sizeof *images);
    if (!images)
        return PyErr_NoMemory();
    bool valid = true;
    for (size_t i = 0; i < batch.frames_per_clip && valid; i++)
        valid = vt_py_image(&images[i], PyTuple_GetItem(tuple, (Py_ssize_t)i), VT_PY_READ);
    PyObject *out = valid ? vt_py_batch_prepare(&batch, views, format, target) : NULL;
    VtPyCall call;
    VtConverter *converter = out ? begin_call(self, &call, 0) : NULL;
    if (!converter || !end_call(self, &call, converter, Py_None,
                                vt_converter_write(converter, images, &batch, &call.interrupt, &call.error)))
        Py_CLEAR(out);
    free(images);
    return out;
}

static VtStatus read_raw_file(VtConverter *converter, VtPySource *file, const VtIndex *index,
                              const int64_t *frames, const VtBatch *batch, VtPyCall *call) {
    VtSource *source;
    VT_TRY(vt_py_source_open(file, &source, &call->error));
    VtStatus status = vt_raw_read(converter, source, index, frames, batch, &call->interrupt, &call->error);
    vt_source_free(source);
    return status;
}

/* write_raw(path, index, max_seconds, frames, clip_count, views, format, target, queue) -> array. `frames`
 * has the numbers of frames in a raw recording, and each clip shows all of them. */
static PyObject *write_raw(PyObject *object, PyObject *arguments) {
    Converter *self = (Converter *)object;
    VtModuleState *state = PyType_GetModuleState(Py_TYPE(object));
    PyObject *path, *views, *format, *target;
    VtPyIndex *index;
    PyArrayObject *frames;
    double max_seconds;
    Py_ssize_t clip_count;
    VtQueue queue;
    if (!PyArg_ParseTuple(arguments, "UO!dO!nOOOO&", &path, state->index_type, &index, &max_seconds,
                          &PyArray_Type, &frames, &clip_count, &views, &format, &target, vt_py_parse_queue,
                          &queue))
        return NULL;
    const int64_t *numbers = vt_py_frame_numbers(frames);
    VtPySource file = {0};
    if (!numbers || !vt_py_source_init(&file, path, 0, 0))
        return NULL;
    VtBatch batch = {
        .clip_count = (size_t)clip_count, .frames_per_clip = (size_t)PyArray_SIZE(frames), .queue = queue};
    PyObject *out = vt_py_batch_prepare(&batch, views, format, target);
    VtPyCall call;
    VtConverter *converter = out ? begin_call(self, &call, max_seconds) : NULL;
    if (!converter || !end_call(self, &call, converter, path,
                                read_raw_file(converter, &file, index->index, numbers, &batch, &call)))
        Py_CLEAR(out);
    vt_py_source_clear(&file);
    return out;
}

/* convert(frame, out, queue, interpolation, rotate_degrees) */
static PyObject *convert(PyObject *object, PyObject *arguments) {
    Converter *self = (Converter *)object;
    PyObject *frame, *out;
    int interpolation, degrees;
    VtImage from, to;
    VtQueue queue;
    if (!PyArg_ParseTuple(arguments, "OOO&ii", &frame, &out, vt_py_parse_queue, &queue, &interpolation,
                          &degrees) ||
        !vt_py_image(&from, frame, VT_PY_READ) || !vt_py_image(&to, out, VT_PY_WRITE))
        return NULL;
    VtPyCall call;
    VtConverter *converter = begin_call(self, &call, 0);
    if (!converter)
        return NULL;
    VtStatus status = vt_converter_convert(converter, &from, &to, queue, (VtInterpolation)interpolation,
                                           degrees, &call.error);
    return end_call(self, &call, converter, Py_None, status) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"write", write_frames, METH_VARARGS, NULL},
    {"write_raw", write_raw, METH_VARARGS, NULL},
    {"convert", convert, METH_VARARGS, NULL},
    {NULL},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, (void *)dealloc}, {Py_tp_methods, methods}, {0, NULL}};

PyType_Spec vt_py_converter_spec = {"vidtensor._core.Converter", sizeof(Converter), 0,
                                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
