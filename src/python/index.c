/* _core.Index */
#include "python/binding.h"

#include "access/index/saved.h"
#include "access/schedule/groups.h"
#include "access/schedule/tolerance.h"

static VtIndex *index_of(PyObject *self) { return ((VtPyIndex *)self)->index; }

PyObject *vt_py_index_wrap(PyTypeObject *type, VtIndex *index) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self)
        ((VtPyIndex *)self)->index = vt_index_retain(index);
    return self;
}

static void dealloc(PyObject *self) {
    vt_index_release(index_of(self));
    vt_py_free_instance(self);
}

static PyObject *load(PyObject *type, PyObject *data) {
    Py_buffer bytes;
    if (PyObject_GetBuffer(data, &bytes, PyBUF_SIMPLE) < 0)
        return NULL;
    VtIndex *index;
    VtError error;
    VtStatus status = vt_index_load(&index, bytes.buf, (size_t)bytes.len, &error);
    PyBuffer_Release(&bytes);
    PyObject *self =
        status == VT_OK ? vt_py_index_wrap((PyTypeObject *)type, index) : vt_py_raise(&error, Py_None);
    vt_index_release(index);
    return self;
}

static PyObject *verify(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    VtError error;
    return vt_index_verify(index_of(self), &error) == VT_OK ? Py_NewRef(Py_None)
                                                            : vt_py_raise(&error, Py_None);
}

static PyObject *is_loaded(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(index_of(self)->pages != NULL);
}

static PyObject *save(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    uint8_t *data = NULL;
    size_t size = 0;
    VtPyCall call;
    vt_py_begin_call(&call);
    VtStatus status = vt_index_save(index_of(self), &data, &size, &call.error);
    PyObject *bytes = vt_py_end_call(&call, status, Py_None, NULL)
                          ? PyBytes_FromStringAndSize((char *)data, (Py_ssize_t)size)
                          : NULL;
    free(data);
    return bytes;
}

static PyObject *view_of(PyObject *self, const double *values, npy_intp count) {
    PyObject *array = PyArray_New(&PyArray_Type, 1, &count, NPY_FLOAT64, NULL, (void *)values, 0,
                                  NPY_ARRAY_CARRAY_RO, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(self)) < 0)
        Py_CLEAR(array);
    return array;
}

static PyObject *frame_count(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromLong(vt_index_frame_count(index_of(self)));
}

/* times(first, end) -> (pts, durations) of those frames */
static PyObject *times(PyObject *self, PyObject *arguments) {
    const VtIndex *index = index_of(self);
    int first, end;
    if (!PyArg_ParseTuple(arguments, "ii", &first, &end))
        return NULL;
    if (first < 0 || first > end || end > vt_index_frame_count(index))
        return PyErr_Format(PyExc_IndexError, "there are no frames from %d to %d", first, end);
    vt_index_use(index, VT_LIST_PTS_FROM_START, first, end);
    vt_index_use(index, VT_LIST_DURATIONS, first, end);
    PyObject *pts = view_of(self, index->pts_from_start + first, end - first);
    return pts ? Py_BuildValue("NN", pts, view_of(self, index->duration_seconds + first, end - first)) : NULL;
}

static PyObject *frames_before(PyObject *self, PyObject *given) {
    double seconds = PyFloat_AsDouble(given);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(vt_index_frames_before(index_of(self), seconds));
}

/* spacing() -> the fields of VtSpacing, and the end */
static PyObject *spacing(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    VtSpacing found;
    VtError error;
    if (vt_index_spacing(index_of(self), &found, &error) != VT_OK)
        return vt_py_raise(&error, Py_None);
    return Py_BuildValue("ddddddd", found.first_seconds, found.last_seconds, found.last_duration,
                         found.usual_duration, found.duration_range, found.unevenness,
                         index_of(self)->end_from_start);
}

static PyObject *container_times(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    VtTimes found = vt_index_container_times(index_of(self));
    PyObject *pts = view_of(self, found.pts_seconds, vt_index_frame_count(index_of(self)));
    return pts ? Py_BuildValue("Nd", pts, found.end_seconds) : NULL;
}

static PyObject *container_start_seconds(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyFloat_FromDouble(vt_index_container_start_seconds(index_of(self)));
}

static PyObject *tick_seconds(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyFloat_FromDouble(vt_index_tick_seconds(index_of(self)));
}

static PyObject *stored_size(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    int32_t width, height;
    vt_index_stored_size(index_of(self), &width, &height);
    return Py_BuildValue("ii", height, width);
}

static PyObject *keyframe_indices(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    npy_intp count = vt_index_keyframe_count(index_of(self));
    PyObject *array = PyArray_SimpleNew(1, &count, NPY_INT64);
    for (int32_t i = 0; array && i < count; i++)
        ((int64_t *)PyArray_DATA((PyArrayObject *)array))[i] = vt_index_keyframe(index_of(self), i);
    return array;
}

static PyObject *method(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyUnicode_FromString(vt_index_method(index_of(self)));
}

static PyObject *snap_to_cheaper(PyObject *self, PyObject *arguments) {
    PyArrayObject *array;
    int first, last;
    double tolerance;
    if (!PyArg_ParseTuple(arguments, "O!iid", &PyArray_Type, &array, &first, &last, &tolerance))
        return NULL;
    int64_t *frames = vt_py_frame_numbers(array);
    if (!frames)
        return NULL;
    VtError error;
    if (vt_snap_to_cheaper(index_of(self), frames, (size_t)PyArray_SIZE(array), first, last, tolerance,
                           &error) != VT_OK)
        return vt_py_raise(&error, Py_None);
    return Py_NewRef(Py_None);
}

static PyObject *fingerprint(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromUnsignedLongLong(vt_index_fingerprint(index_of(self)));
}

/* group(rows) -> (groups, costs_alone), where `groups` has the columns of VtGroup */
static PyObject *group(PyObject *self, PyObject *given) {
    PyArrayObject *rows = (PyArrayObject *)PyArray_FROMANY(given, NPY_INT32, 2, 2, NPY_ARRAY_IN_ARRAY);
    if (!rows)
        return NULL;
    npy_intp shape[] = {PyArray_DIM(rows, 0), sizeof(VtGroup) / sizeof(int64_t)};
    PyObject *groups = PyArray_SimpleNew(2, shape, NPY_INT64), *result = NULL;
    PyObject *alone = groups ? PyArray_SimpleNew(1, shape, NPY_INT64) : NULL;
    if (alone) {
        size_t count;
        VtPyCall call;
        vt_py_begin_call(&call);
        VtStatus status = vt_group_requests(
            index_of(self), PyArray_DATA(rows), (size_t)shape[0], (size_t)PyArray_DIM(rows, 1),
            PyArray_DATA((PyArrayObject *)groups), &count, PyArray_DATA((PyArrayObject *)alone), &call.error);
        if (vt_py_end_call(&call, status, Py_None, NULL))
            result = Py_BuildValue("NO", PySequence_GetSlice(groups, 0, (Py_ssize_t)count), alone);
    }
    Py_XDECREF(alone);
    Py_XDECREF(groups);
    Py_DECREF(rows);
    return result;
}

static PyObject *stream_index(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromLong(index_of(self)->header.stream_index);
}

static PyMethodDef methods[] = {
    {"stream_index", stream_index, METH_NOARGS, NULL},
    {"fingerprint", fingerprint, METH_NOARGS, NULL},
    {"group", group, METH_O, NULL},
    {"load", load, METH_O | METH_CLASS, NULL},
    {"save", save, METH_NOARGS, NULL},
    {"verify", verify, METH_NOARGS, NULL},
    {"is_loaded", is_loaded, METH_NOARGS, NULL},
    {"frame_count", frame_count, METH_NOARGS, NULL},
    {"times", times, METH_VARARGS, NULL},
    {"frames_before", frames_before, METH_O, NULL},
    {"spacing", spacing, METH_NOARGS, NULL},
    {"container_times", container_times, METH_NOARGS, NULL},
    {"container_start_seconds", container_start_seconds, METH_NOARGS, NULL},
    {"tick_seconds", tick_seconds, METH_NOARGS, NULL},
    {"stored_size", stored_size, METH_NOARGS, NULL},
    {"keyframe_indices", keyframe_indices, METH_NOARGS, NULL},
    {"method", method, METH_NOARGS, NULL},
    {"snap_to_cheaper", snap_to_cheaper, METH_VARARGS, NULL},
    {NULL},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, (void *)dealloc}, {Py_tp_methods, methods}, {0, NULL}};

PyType_Spec vt_py_index_spec = {
    "vidtensor._core.Index", sizeof(VtPyIndex), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
