/* Byte sources over Python objects. */
#include "python/binding.h"

/* Returns None if the function gave up at the deadline. Any thread may be here, so the deadline is passed on.
 * It takes over `arguments`, which is a tuple or NULL. */
static PyObject *call_before(VtDeadline deadline, PyObject *function, PyObject *arguments) {
    PyObject *result = NULL;
    if (arguments && !vt_deadline_is_set(deadline)) {
        result = PyObject_CallObject(function, arguments);
    } else if (arguments) {
        PyObject *deadlines = PyImport_ImportModule("vidtensor._base.deadlines");
        double seconds = deadline.end_seconds - vt_now_seconds();
        result = deadlines
                     ? PyObject_CallMethod(deadlines, "call_within", "dOO", seconds, function, arguments)
                     : NULL;
        Py_XDECREF(deadlines);
    }
    Py_XDECREF(arguments);
    return result;
}

static bool call_prefetch(void *opaque, const VtSpan *spans, size_t count, VtDeadline deadline) {
    VtPySource *self = opaque;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *prefetch = PyObject_GetAttrString(self->reader, "prefetch");
    Py_ssize_t size = (Py_ssize_t)(count * sizeof *spans);
    PyObject *result = prefetch ? call_before(deadline, prefetch, Py_BuildValue("(y#)", spans, size)) : NULL;
    bool succeeded = result && result != Py_None;
    if (!result)
        vt_py_keep_exception(&self->failure);
    Py_XDECREF(result);
    Py_XDECREF(prefetch);
    PyGILState_Release(gil);
    return succeeded;
}

static int64_t call_reader(void *opaque, uint8_t *data, int64_t position, int64_t size, VtDeadline deadline) {
    VtPySource *self = opaque;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *bytes =
        call_before(deadline, self->reader, Py_BuildValue("LL", (long long)position, (long long)size));
    char *read;
    Py_ssize_t count = -1;
    if (bytes && bytes != Py_None && PyBytes_AsStringAndSize(bytes, &read, &count) == 0) {
        count = count < size ? count : (Py_ssize_t)size;
        memcpy(data, read, (size_t)count);
    } else if (bytes != Py_None) {
        vt_py_keep_exception(&self->failure);
    }
    Py_XDECREF(bytes);
    PyGILState_Release(gil);
    return count;
}

bool vt_py_source_init(VtPySource *self, PyObject *content, long long offset, long long size) {
    self->offset = offset;
    self->size = size;
    if (PyUnicode_Check(content)) {
        if (PyUnicode_FSConverter(content, (void *)&self->path_bytes))
            self->path = PyBytes_AsString(self->path_bytes);
        return self->path != NULL;
    }
    if (!PyCallable_Check(content))
        return PyObject_GetBuffer(content, &self->memory, PyBUF_SIMPLE) == 0;
    self->reader = Py_NewRef(content);
    PyObject *is_local =
        PyObject_HasAttrString(content, "is_local") ? PyObject_GetAttrString(content, "is_local") : NULL;
    self->is_local = is_local == Py_True;
    Py_XDECREF(is_local);
    self->can_prefetch = !PyErr_Occurred() && PyObject_HasAttrString(content, "prefetch");
    return !PyErr_Occurred();
}

VtStatus vt_py_source_open(VtPySource *self, VtSource **source, VtError *error) {
    *source = NULL;
    if (self->path)
        return vt_source_from_path(source, self->path, self->offset, self->size, error);
    if (!self->reader)
        return vt_source_from_memory(source, self->memory.buf, self->memory.len, error);
    VT_TRY(vt_source_from_callback(source, call_reader, self, self->size, error));
    if (self->is_local)
        vt_source_declare_local(*source);
    if (self->can_prefetch)
        vt_source_set_prefetch(*source, call_prefetch);
    return VT_OK;
}

void vt_py_source_clear(VtPySource *self) {
    if (self->memory.obj)
        PyBuffer_Release(&self->memory);
    Py_CLEAR(self->reader);
    Py_CLEAR(self->path_bytes);
}

/* fingerprint(content, offset, size, name) */
PyObject *vt_py_fingerprint(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *content, *name;
    long long offset, size;
    VtPySource self = {0};
    if (!PyArg_ParseTuple(arguments, "OLLU", &content, &offset, &size, &name) ||
        !vt_py_source_init(&self, content, offset, size))
        return NULL;
    VtSource *source;
    uint64_t fingerprint = 0;
    VtPyCall call;
    vt_py_begin_call(&call);
    VtStatus status = vt_py_source_open(&self, &source, &call.error);
    if (status == VT_OK)
        status = vt_source_fingerprint(source, &fingerprint, &call.error);
    vt_source_free(source);
    bool succeeded = vt_py_end_call(&call, status, name, &self.failure);
    vt_py_source_clear(&self);
    return succeeded ? PyLong_FromUnsignedLongLong(fingerprint) : NULL;
}
