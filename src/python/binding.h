/* What the binding's files share. Only this folder includes Python.h, and only the stable ABI of 3.11. */
#ifndef VT_PYTHON_BINDING_H
#define VT_PYTHON_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL vt_numpy_api
#ifndef VT_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <stdlib.h>
#include <string.h>

#include "vidtensor.h"

typedef struct VtModuleState {
    PyTypeObject *index_type;
} VtModuleState;

/* Raises what vidtensor.errors makes of a failure, and returns NULL. `name` names the source, or is None. */
PyObject *vt_py_raise(const VtError *error, PyObject *name);

/* ---- array.c ---- */

/* NumPy has no bfloat16: it travels as uint16. */
int vt_py_numpy_type(VtDtype dtype);
/* A C-contiguous array over a new buffer, which `*buffer` then borrows. */
PyObject *vt_py_array_new(PyObject *shape, int dtype, VtBuffer **buffer);
/* The buffer of ours that an array, or a view of one, lies in; or NULL. Borrowed. */
VtBuffer *vt_py_array_buffer(PyArrayObject *array);
/* `array` if it is C-contiguous int64 that may be written; otherwise NULL, with an exception. */
int64_t *vt_py_frame_numbers(PyArrayObject *array);
PyObject *vt_py_empty(PyObject *module, PyObject *arguments);
PyObject *vt_py_owns(PyObject *module, PyObject *array);

/* ---- dlpack.c ---- */

PyObject *vt_py_to_dlpack(PyObject *module, PyObject *arguments);
PyObject *vt_py_view_dlpack(PyObject *module, PyObject *capsule);

/* ---- index.c ---- */

typedef struct VtPyIndex {
    PyObject_HEAD VtIndex *index;
} VtPyIndex;

extern PyType_Spec vt_py_index_spec;
/* Retains `index`. */
PyObject *vt_py_index_wrap(PyTypeObject *type, VtIndex *index);

/* ---- decoder.c ---- */

extern PyType_Spec vt_py_decoder_spec;

static inline void vt_py_free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

#endif
