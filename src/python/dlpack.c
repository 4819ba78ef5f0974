/* DLPack, both ways. The structs are declared from the specification of its ABI, version 1. */
#include "python/binding.h"

#include "base/dlpack.h"

enum { FLAG_READ_ONLY = 1, FLAG_IS_COPIED = 2 };

typedef struct DlLegacy {
    VtDLTensor tensor;
    void *context;
    void (*deleter)(struct DlLegacy *self);
} DlLegacy;

typedef struct DlVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DlVersioned *self);
    uint64_t flags;
    VtDLTensor tensor;
} DlVersioned;

static const char legacy_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

/* It holds the buffer, not a Python object: a deleter may run on any thread, even after Python has shut down.
 */
typedef struct Export {
    DlLegacy legacy;
    DlVersioned versioned;
    VtBuffer *buffer;
    int64_t shape_and_strides[];
} Export;

static void free_export(Export *export) {
    vt_buffer_release(export->buffer);
    free(export);
}

static void delete_legacy(DlLegacy *self) { free_export(self->context); }

static void delete_versioned(DlVersioned *self) { free_export(self->context); }

/* A consumer renames the capsule, and then calls the deleter itself. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, legacy_name))
        delete_legacy(PyCapsule_GetPointer(capsule, legacy_name));
    else if (PyCapsule_IsValid(capsule, versioned_name))
        delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

PyObject *vt_py_to_dlpack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyArrayObject *array;
    int dtype, versioned, copied;
    if (!PyArg_ParseTuple(arguments, "O!ipp", &PyArray_Type, &array, &dtype, &versioned, &copied))
        return NULL;
    VtBuffer *buffer = vt_py_array_buffer(array);
    if (!buffer || dtype < 0 || dtype >= VT_DTYPE_COUNT ||
        PyArray_TYPE(array) != vt_py_numpy_type((VtDtype)dtype))
        return PyErr_Format(PyExc_BufferError, "this array is not one of vidtensor's");
    int ndim = PyArray_NDIM(array);
    Export *export = malloc(sizeof *export + 2 * (size_t)ndim * sizeof(int64_t));
    if (!export)
        return PyErr_NoMemory();
    VtDLTensor tensor = {PyArray_DATA(array),
                         {VT_DL_CPU, 0},
                         ndim,
                         {vt_dl_code((VtDtype)dtype), (uint8_t)(8 * vt_dtype_size((VtDtype)dtype)), 1},
                         export->shape_and_strides,
                         export->shape_and_strides + ndim};
    for (int i = 0; i < ndim; i++) {
        tensor.shape[i] = PyArray_DIM(array, i);
        tensor.strides[i] = PyArray_STRIDE(array, i) / (int64_t)vt_dtype_size((VtDtype)dtype);
    }
    export->buffer = vt_buffer_retain(buffer);
    export->legacy = (DlLegacy){tensor, export, delete_legacy};
    export->versioned = (DlVersioned){1, 0, export, delete_versioned, copied ? FLAG_IS_COPIED : 0, tensor};
    PyObject *capsule = versioned ? PyCapsule_New(&export->versioned, versioned_name, destroy_capsule)
                                  : PyCapsule_New(&export->legacy, legacy_name, destroy_capsule);
    if (!capsule)
        free_export(export);
    return capsule;
}

/* Returns (array, dtype), or (None, -1) for a type that is none of ours. The capsule is not consumed: the
 * array keeps it, and its own destructor lets go of the tensor. */
PyObject *vt_py_view_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const VtDLTensor *tensor;
    bool writable = true;
    if (PyCapsule_IsValid(capsule, versioned_name)) {
        const DlVersioned *versioned = PyCapsule_GetPointer(capsule, versioned_name);
        if (versioned->major != 1)
            return PyErr_Format(PyExc_BufferError, "DLPack version %u is not supported", versioned->major);
        tensor = &versioned->tensor;
        writable = !(versioned->flags & FLAG_READ_ONLY);
    } else if (PyCapsule_IsValid(capsule, legacy_name)) {
        tensor = &((const DlLegacy *)PyCapsule_GetPointer(capsule, legacy_name))->tensor;
    } else {
        return PyErr_Format(PyExc_TypeError, "__dlpack__() gave %R, not an unused DLPack capsule", capsule);
    }
    if (!vt_dl_is_on_host(tensor))
        return PyErr_Format(PyExc_ValueError, "the tensor is not in the CPU's memory (DLPack device type %d)",
                            tensor->device.device_type);
    if (tensor->ndim < 0 || tensor->ndim > 32)
        return PyErr_Format(PyExc_ValueError, "the tensor has %d dimensions", tensor->ndim);
    int dtype = vt_dl_dtype(tensor);
    if (dtype < 0)
        return Py_BuildValue("Oi", Py_None, -1);
    npy_intp shape[32], strides[32];
    for (int i = 0; i < tensor->ndim; i++) {
        shape[i] = (npy_intp)tensor->shape[i];
        strides[i] =
            tensor->strides ? (npy_intp)tensor->strides[i] * (npy_intp)vt_dtype_size((VtDtype)dtype) : 0;
    }
    PyObject *array = PyArray_New(&PyArray_Type, tensor->ndim, shape, vt_py_numpy_type((VtDtype)dtype),
                                  tensor->strides ? strides : NULL,
                                  tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL, 0,
                                  writable && tensor->data ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (array && tensor->data && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(capsule)) < 0)
        Py_CLEAR(array);
    return array ? Py_BuildValue("Ni", array, dtype) : NULL;
}
