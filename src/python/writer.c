/* Batches, raw frames, and _core.Writer, which makes the one from the other. */
#include "python/binding.h"

#include "base/buffer.h"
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
    int dtype, layout, color;
    double *scale = format->scale, *bias = format->bias, *fill = format->fill;
    if (!PyArg_ParseTuple(tuple, "iii(ddd)(ddd)(ddd)", &dtype, &layout, &color, scale, scale + 1, scale + 2,
                          bias, bias + 1, bias + 2, fill, fill + 1, fill + 2))
        return false;
    format->dtype = (VtDtype)dtype;
    format->layout = (VtLayout)layout;
    format->color = (VtColor)color;
    return true;
}

static bool has_room_for(PyArrayObject *out, const VtBatch *batch) {
    size_t factors[] = {batch->clip_count, batch->frames_per_clip,
                        (size_t)vt_color_channels(batch->format.color),
                        (uint32_t)batch->views[0].x.output_size, (uint32_t)batch->views[0].y.output_size};
    size_t size = vt_dtype_size(batch->format.dtype);
    for (size_t i = 0; i < VT_COUNT_OF(factors); i++)
        if (__builtin_mul_overflow(size, factors[i], &size))
            return false;
    return PyArray_IS_C_CONTIGUOUS(out) && PyArray_ISWRITEABLE(out) && size == (size_t)PyArray_NBYTES(out);
}

PyObject *vt_py_batch_prepare(VtBatch *batch, PyObject *views, PyObject *format, PyObject *target) {
    batch->views = vt_py_views(views, &batch->view_count);
    if (!batch->views || !parse_format(&batch->format, format))
        return NULL;
    VtBuffer *buffer = NULL;
    PyObject *out = PyArray_Check(target) ? Py_NewRef(target)
                                          : vt_py_array_new(target, (int)batch->format.dtype, &buffer);
    if (!out)
        return NULL;
    batch->data = PyArray_DATA((PyArrayObject *)out);
    batch->data_is_fresh = buffer && vt_buffer_is_fresh(buffer);
    if (has_room_for((PyArrayObject *)out, batch))
        return out;
    Py_DECREF(out);
    return PyErr_Format(PyExc_ValueError, "the output does not fit the request");
}

/* ---- Raw frames ---- */

static const char raw_frame_name[] = "vidtensor.raw_frame";

static void free_raw_frame(PyObject *capsule) {
    vt_raw_frame_free(PyCapsule_GetPointer(capsule, raw_frame_name));
}

PyObject *vt_py_raw_frame_wrap(VtRawFrame *frame) {
    return PyCapsule_New(frame, raw_frame_name, free_raw_frame);
}

const VtRawFrame *vt_py_raw_frame(PyObject *object) { return PyCapsule_GetPointer(object, raw_frame_name); }

/* ---- The writer ---- */

typedef struct Writer {
    PyObject_HEAD VtWriter *idle; /* a call takes it away, so that another thread's makes its own */
} Writer;

static void dealloc(PyObject *self) {
    vt_writer_free(((Writer *)self)->idle);
    vt_py_free_instance(self);
}

static bool write_batch(Writer *self, const VtRawFrame *const *frames, const VtBatch *batch) {
    VtWriter *writer = self->idle ? self->idle : vt_writer_new();
    self->idle = NULL;
    if (!writer)
        return PyErr_NoMemory();
    VtPyCall call;
    vt_py_begin_call(&call);
    VtStatus status = vt_writer_write_raw(writer, frames, batch, &call.interrupt, &call.error);
    bool written = vt_py_end_call(&call, status, Py_None, NULL);
    vt_writer_free(self->idle);
    self->idle = writer;
    return written;
}

/* write(frames, views, format, target) -> array. `frames` is a tuple of raw frames, and one clip. */
static PyObject *write_frames(PyObject *self, PyObject *arguments) {
    PyObject *tuple, *views, *format, *target;
    if (!PyArg_ParseTuple(arguments, "O!OOO", &PyTuple_Type, &tuple, &views, &format, &target))
        return NULL;
    VtBatch batch = {1, (size_t)PyTuple_Size(tuple)};
    const VtRawFrame **frames = (const VtRawFrame **)vt_array_new(batch.frames_per_clip, sizeof *frames);
    if (!frames)
        return PyErr_NoMemory();
    bool valid = true;
    for (size_t i = 0; i < batch.frames_per_clip && valid; i++) {
        frames[i] = vt_py_raw_frame(PyTuple_GetItem(tuple, (Py_ssize_t)i));
        valid = frames[i] != NULL;
    }
    PyObject *out = valid ? vt_py_batch_prepare(&batch, views, format, target) : NULL;
    if (out && !write_batch((Writer *)self, frames, &batch))
        Py_CLEAR(out);
    free((void *)frames);
    return out;
}

static PyMethodDef methods[] = {{"write", write_frames, METH_VARARGS, NULL}, {NULL}};

static PyType_Slot slots[] = {{Py_tp_dealloc, (void *)dealloc}, {Py_tp_methods, methods}, {0, NULL}};

PyType_Spec vt_py_writer_spec = {"vidtensor._core.Writer", sizeof(Writer), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
