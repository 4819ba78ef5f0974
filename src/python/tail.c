/* _core.read_tail. Python's own calls would give up the GIL six times for this, and wait for it as often. */
#include "python/binding.h"

#include "base/util.h"

typedef struct Tail {
    uint8_t *data;
    int64_t size, file_size;
} Tail;

static VtStatus read_tail(VtSource *source, int64_t most, Tail *tail, VtError *error) {
    tail->file_size = vt_source_size(source);
    int64_t size = VT_MIN(VT_MAX(most, 0), tail->file_size);
    tail->data = malloc((size_t)VT_MAX(size, 1));
    if (!tail->data)
        return vt_fail_memory(error);
    return vt_source_read(source, tail->data, tail->file_size - size, size, &tail->size, error);
}

/* read_tail(path, most) -> the file's size, and up to that many of its last bytes */
PyObject *vt_py_read_tail(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *path;
    long long most;
    VtPySource file = {0};
    if (!PyArg_ParseTuple(arguments, "UL", &path, &most) || !vt_py_source_init(&file, path, 0, 0))
        return NULL;
    VtSource *source;
    Tail tail = {0};
    VtPyCall call;
    vt_py_begin_call(&call);
    VtStatus status = vt_py_source_open(&file, &source, &call.error);
    if (status == VT_OK)
        status = read_tail(source, most, &tail, &call.error);
    vt_source_free(source);
    PyObject *result = vt_py_end_call(&call, status, path, NULL)
                           ? Py_BuildValue("Ly#", (long long)tail.file_size, tail.data, (Py_ssize_t)tail.size)
                           : NULL;
    free(tail.data);
    vt_py_source_clear(&file);
    return result;
}
