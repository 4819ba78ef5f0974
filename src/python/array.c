/* NumPy arrays over the core's buffers. */
#include "python/binding.h"

enum { MAX_DIMENSIONS = 8 };
static const char buffer_name[] = "vidtensor.buffer";

int vt_py_numpy_type(VtDtype dtype) {
    static const int types[VT_DTYPE_COUNT] = {NPY_UINT8, NPY_UINT16, NPY_FLOAT32, NPY_FLOAT16, NPY_UINT16};
    return types[dtype];
}

static void release_buffer(PyObject *capsule) {
    vt_buffer_release(PyCapsule_GetPointer(capsule, buffer_name));
}

PyObject *vt_py_array_new(PyObject *shape, int dtype, VtBuffer **buffer) {
    Py_ssize_t count = PyTuple_Size(shape);
    if (count < 0 || count > MAX_DIMENSIONS || dtype < 0 || dtype >= VT_DTYPE_COUNT)
        return PyErr_Format(PyExc_ValueError, "impossible shape or dtype");
    npy_intp dims[MAX_DIMENSIONS];
    size_t size = vt_dtype_size((VtDtype)dtype);
    for (Py_ssize_t i = 0; i < count; i++) {
        dims[i] = PyLong_AsSsize_t(PyTuple_GetItem(shape, i));
        if (dims[i] < 0 || __builtin_mul_overflow(size, (size_t)dims[i], &size))
            return PyErr_Format(PyExc_ValueError, "impossible shape %R", shape);
    }
    *buffer = vt_buffer_new(size);
    if (!*buffer)
        return PyErr_Format(PyExc_MemoryError, "no memory for a result of %zu bytes", size);
    PyObject *owner = PyCapsule_New(*buffer, buffer_name, release_buffer);
    if (!owner) {
        vt_buffer_release(*buffer);
        return NULL;
    }
    PyObject *array = PyArray_SimpleNewFromData((int)count, dims, vt_py_numpy_type((VtDtype)dtype),
                                                vt_buffer_data(*buffer));
    if (!array)
        Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

VtBuffer *vt_py_array_buffer(PyArrayObject *array) {
    PyObject *base = PyArray_BASE(array);
    while (base && PyArray_Check(base))
        base = PyArray_BASE((PyArrayObject *)base);
    return base && PyCapsule_IsValid(base, buffer_name) ? PyCapsule_GetPointer(base, buffer_name) : NULL;
}

int64_t *vt_py_frame_numbers(PyArrayObject *array) {
    if (PyArray_ISCARRAY(array) && PyArray_EquivTypenums(PyArray_TYPE(array), NPY_INT64))
        return PyArray_DATA(array);
    PyErr_SetString(PyExc_TypeError, "frame numbers must be a writable, contiguous int64 array");
    return NULL;
}

PyObject *vt_py_empty(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *shape;
    int dtype;
    VtBuffer *buffer;
    return PyArg_ParseTuple(arguments, "O!i", &PyTuple_Type, &shape, &dtype)
               ? vt_py_array_new(shape, dtype, &buffer)
               : NULL;
}

PyObject *vt_py_owns(PyObject *Py_UNUSED(module), PyObject *array) {
    return PyBool_FromLong(PyArray_Check(array) && vt_py_array_buffer((PyArrayObject *)array));
}

/* fetch_add(counters, position, amount) -> the counter's previous value. It is atomic across processes. */
PyObject *vt_py_fetch_add(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyArrayObject *array;
    Py_ssize_t position;
    int amount;
    if (!PyArg_ParseTuple(arguments, "O!ni", &PyArray_Type, &array, &position, &amount))
        return NULL;
    if (PyArray_TYPE(array) != NPY_INT32 || !PyArray_ISCARRAY(array) || position < 0 ||
        position >= PyArray_SIZE(array))
        return PyErr_Format(PyExc_ValueError, "there is no int32 counter %zd", position);
    int32_t *counter = (int32_t *)PyArray_DATA(array) + position;
    return PyLong_FromLong(__atomic_fetch_add(counter, amount, __ATOMIC_SEQ_CST));
}
