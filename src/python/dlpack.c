/* Exports and imports DLPack tensors. The structs are declared from the specification of its ABI, version
 * 1. */
#include "python/binding.h"

#include "base/dlpack.h"

enum { FLAG_READ_ONLY = 1, FLAG_IS_COPIED = 2, MAX_DIMENSIONS = 32 };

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

/* An export holds the buffer and not a Python object, because a deleter may run on any thread, even after
 * Python has shut down. */
typedef struct Export {
    DlLegacy legacy;
    DlVersioned versioned;
    VtBuffer *buffer;
    VtGpuMemory *gpu_memory; /* On a GPU, it holds this instead. */
    int64_t shape_and_strides[];
} Export;

static void free_export(Export *export) {
    vt_buffer_release(export->buffer);
    vt_gpu_memory_release(export->gpu_memory);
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

/* The caller fills in the shape and the strides. Returns NULL with an exception set on failure. */
static Export *new_export(void *data, int ndim, int dtype, bool copied) {
    Export *export = calloc(1, sizeof *export + 2 * (size_t)ndim * sizeof(int64_t));
    if (!export)
        return (Export *)PyErr_NoMemory();
    VtDLTensor tensor = {data,
                         {VT_DL_CPU, 0},
                         ndim,
                         {vt_dl_code((VtDtype)dtype), (uint8_t)(8 * vt_dtype_size((VtDtype)dtype)), 1},
                         export->shape_and_strides,
                         export->shape_and_strides + ndim};
    export->legacy = (DlLegacy){tensor, export, delete_legacy};
    export->versioned = (DlVersioned){1, 0, export, delete_versioned, copied ? FLAG_IS_COPIED : 0, tensor};
    return export;
}

static PyObject *into_capsule(Export *export, bool versioned) {
    export->versioned.tensor = export->legacy.tensor;
    PyObject *capsule = PyErr_Occurred() ? NULL
                        : versioned      ? PyCapsule_New(&export->versioned, versioned_name, destroy_capsule)
                                         : PyCapsule_New(&export->legacy, legacy_name, destroy_capsule);
    if (!capsule)
        free_export(export);
    return capsule;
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
    Export *export = new_export(PyArray_DATA(array), PyArray_NDIM(array), dtype, copied);
    if (!export)
        return NULL;
    VtDLTensor *tensor = &export->legacy.tensor;
    for (int i = 0; i < tensor->ndim; i++) {
        tensor->shape[i] = PyArray_DIM(array, i);
        tensor->strides[i] = PyArray_STRIDE(array, i) / (int64_t)vt_dtype_size((VtDtype)dtype);
    }
    export->buffer = vt_buffer_retain(buffer);
    return into_capsule(export, versioned);
}

/* gpu_to_dlpack(memory, address, shape, strides, dtype, versioned, copied). Strides count bytes. */
PyObject *vt_py_gpu_to_dlpack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    VtGpuMemory *memory;
    void *address;
    PyObject *shape, *strides;
    int dtype, versioned, copied;
    if (!PyArg_ParseTuple(arguments, "O&O&O!O!ipp", vt_py_parse_gpu_memory, &memory, vt_py_parse_address,
                          &address, &PyTuple_Type, &shape, &PyTuple_Type, &strides, &dtype, &versioned,
                          &copied))
        return NULL;
    if (PyTuple_Size(shape) != PyTuple_Size(strides))
        return PyErr_Format(PyExc_ValueError, "malformed tensor");
    Export *export = new_export(address, (int)PyTuple_Size(shape), dtype, copied);
    if (!export)
        return NULL;
    VtDLTensor *tensor = &export->legacy.tensor;
    tensor->device.device_type = VT_DL_CUDA;
    tensor->device.device_id = vt_gpu_memory_gpu(memory)->number;
    for (int i = 0; i < tensor->ndim; i++) {
        tensor->shape[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
        tensor->strides[i] =
            PyLong_AsLongLong(PyTuple_GetItem(strides, i)) / (int64_t)vt_dtype_size((VtDtype)dtype);
    }
    export->gpu_memory = vt_gpu_memory_retain(memory);
    return into_capsule(export, versioned);
}

/* ---- From a producer ---- */

/* Returns the tensor in an unused capsule, or NULL with an exception set. */
static const VtDLTensor *tensor_in(PyObject *capsule, bool *writable) {
    const VtDLTensor *tensor;
    *writable = true;
    if (PyCapsule_IsValid(capsule, versioned_name)) {
        const DlVersioned *versioned = PyCapsule_GetPointer(capsule, versioned_name);
        if (versioned->major != 1)
            return (void *)PyErr_Format(PyExc_BufferError, "DLPack version %u is not supported",
                                        versioned->major);
        tensor = &versioned->tensor;
        *writable = !(versioned->flags & FLAG_READ_ONLY);
    } else if (PyCapsule_IsValid(capsule, legacy_name)) {
        tensor = &((const DlLegacy *)PyCapsule_GetPointer(capsule, legacy_name))->tensor;
    } else {
        return (void *)PyErr_Format(PyExc_TypeError, "__dlpack__() gave %R, not an unused DLPack capsule",
                                    capsule);
    }
    if (tensor->ndim < 0 || tensor->ndim > MAX_DIMENSIONS)
        return (void *)PyErr_Format(PyExc_ValueError, "the tensor has %d dimensions", tensor->ndim);
    return tensor;
}

/* Returns (array, dtype), or (None, -1) for an unsupported type. The capsule is not consumed. The array keeps
 * it alive, and the capsule's own destructor releases the tensor. */
PyObject *vt_py_view_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    bool writable;
    const VtDLTensor *tensor = tensor_in(capsule, &writable);
    if (!tensor)
        return NULL;
    if (!vt_dl_is_on_host(tensor))
        return PyErr_Format(PyExc_ValueError, "the tensor is not in the CPU's memory (DLPack device type %d)",
                            tensor->device.device_type);
    int dtype = vt_dl_dtype(tensor);
    if (dtype < 0)
        return Py_BuildValue("Oi", Py_None, -1);
    npy_intp shape[MAX_DIMENSIONS], strides[MAX_DIMENSIONS];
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

static void release_legacy(void *owner) {
    DlLegacy *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

static void release_versioned(void *owner) {
    DlVersioned *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

static PyObject *tuple_of(const int64_t *values, int count, int64_t factor) {
    PyObject *tuple = values ? PyTuple_New(count) : Py_NewRef(Py_None);
    for (int i = 0; values && tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i] * factor);
        if (!value || PyTuple_SetItem(tuple, i, value) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* Consumes the capsule, and returns (memory, address, shape, strides or None, dtype, writable). Returns None
 * for an unsupported type. The caller has opened the GPU already. */
PyObject *vt_py_gpu_from_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    bool writable, versioned = PyCapsule_IsValid(capsule, versioned_name);
    const VtDLTensor *tensor = tensor_in(capsule, &writable);
    if (!tensor)
        return NULL;
    if (tensor->device.device_type != VT_DL_CUDA && tensor->device.device_type != VT_DL_CUDA_MANAGED)
        return PyErr_Format(PyExc_ValueError, "the tensor is not on the CUDA device that it claims");
    int dtype = vt_dl_dtype(tensor);
    if (dtype < 0)
        return Py_NewRef(Py_None);
    const VtGpu *gpu;
    VtError error;
    if (vt_gpu_open(&gpu, tensor->device.device_id, &error) != VT_OK)
        return vt_py_raise(&error, Py_None);
    VtGpuMemory *memory =
        vt_gpu_memory_borrow(gpu, tensor->data, versioned ? release_versioned : release_legacy,
                             PyCapsule_GetPointer(capsule, versioned ? versioned_name : legacy_name));
    if (!memory)
        return PyErr_NoMemory();
    PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
    unsigned long long address = (uintptr_t)tensor->data + tensor->byte_offset;
    PyObject *shape = tuple_of(tensor->shape, tensor->ndim, 1),
             *strides = tuple_of(tensor->strides, tensor->ndim, (int64_t)vt_dtype_size((VtDtype)dtype));
    return Py_BuildValue("NKNNii", vt_py_gpu_memory_wrap(memory), address, shape, strides, dtype, writable);
}
