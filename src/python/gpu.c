/* GPUs and their memory, for vidtensor._memory.gpu. Addresses and streams are ints. Whatever may wait for the
 * GPU does so without the GIL. */
#include "python/binding.h"

#include "media/codec/nvdec_pool.h"

static const char memory_name[] = "vidtensor.gpu_memory";

static void release_memory(PyObject *capsule) {
    VtGpuMemory *memory = PyCapsule_GetPointer(capsule, memory_name);
    PyThreadState *thread = PyEval_SaveThread();
    vt_gpu_memory_release(memory);
    PyEval_RestoreThread(thread);
}

PyObject *vt_py_gpu_memory_wrap(VtGpuMemory *memory) {
    PyObject *capsule = PyCapsule_New(memory, memory_name, release_memory);
    if (!capsule)
        vt_gpu_memory_release(memory);
    return capsule;
}

int vt_py_parse_gpu_memory(PyObject *object, void *result) {
    return (*(void **)result = PyCapsule_GetPointer(object, memory_name)) != NULL;
}

int vt_py_parse_address(PyObject *object, void *result) {
    *(void **)result = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

int vt_py_parse_queue(PyObject *object, void *result) {
    VtQueue *queue = result;
    VtGpuMemory *memory;
    *queue = (VtQueue){0};
    if (object == Py_None)
        return true;
    if (!PyArg_ParseTuple(object, "O&O&", vt_py_parse_gpu_memory, &memory, vt_py_parse_address,
                          &queue->stream))
        return false;
    queue->gpu = vt_gpu_memory_gpu(memory);
    return true;
}

static PyObject *end_call(VtPyCall *call, VtStatus status) {
    return vt_py_end_call(call, status, Py_None, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *is_built(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(vt_gpu_is_built());
}

/* gpu_open(number) -> its name */
static PyObject *open_gpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int number;
    if (!PyArg_ParseTuple(arguments, "i", &number))
        return NULL;
    const VtGpu *gpu;
    VtPyCall call;
    vt_py_begin_call(&call);
    bool opened = vt_py_end_call(&call, vt_gpu_open(&gpu, number, &call.error), Py_None, NULL);
    return opened ? PyUnicode_FromString(gpu->name) : NULL;
}

/* gpu_allocate(number, size) -> (memory, address) */
static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int number;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "in", &number, &size))
        return NULL;
    const VtGpu *gpu;
    VtGpuMemory *memory = NULL;
    VtPyCall call;
    vt_py_begin_call(&call);
    VtStatus status = vt_gpu_open(&gpu, number, &call.error);
    if (status == VT_OK)
        status = vt_gpu_memory_new(&memory, gpu, (size_t)size, &call.error);
    if (!vt_py_end_call(&call, status, Py_None, NULL))
        return NULL;
    PyObject *address = PyLong_FromVoidPtr(vt_gpu_memory_data(memory));
    return Py_BuildValue("NN", vt_py_gpu_memory_wrap(memory), address);
}

/* gpu_begin_use(memory, stream, stream_is_permanent) */
static PyObject *begin_use(PyObject *Py_UNUSED(module), PyObject *arguments) {
    VtGpuMemory *memory;
    void *stream;
    int is_permanent;
    if (!PyArg_ParseTuple(arguments, "O&O&p", vt_py_parse_gpu_memory, &memory, vt_py_parse_address, &stream,
                          &is_permanent))
        return NULL;
    VtPyCall call;
    vt_py_begin_call(&call);
    return end_call(&call, vt_gpu_memory_begin_use(memory, stream,
                                                   is_permanent ? VT_STREAM_PERMANENT : VT_STREAM_TEMPORARY,
                                                   &call.error));
}

/* gpu_end_use(memory, stream) */
static PyObject *end_use(PyObject *Py_UNUSED(module), PyObject *arguments) {
    VtGpuMemory *memory;
    void *stream;
    if (!PyArg_ParseTuple(arguments, "O&O&", vt_py_parse_gpu_memory, &memory, vt_py_parse_address, &stream))
        return NULL;
    VtPyCall call;
    vt_py_begin_call(&call);
    return end_call(&call, vt_gpu_memory_end_use(memory, stream, &call.error));
}

/* gpu_copy(queue, direction, to, from, size) */
static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *arguments) {
    VtQueue queue;
    int direction;
    uint8_t *to, *from;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&iO&O&n", vt_py_parse_queue, &queue, &direction, vt_py_parse_address,
                          &to, vt_py_parse_address, &from, &size))
        return NULL;
    VtPyCall call;
    vt_py_begin_call(&call);
    return end_call(&call, vt_gpu_copy(queue, (VtDirection)direction, to, from, (size_t)size, &call.error));
}

static PyObject *empty_pools(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    VtPyCall call;
    vt_py_begin_call(&call);
    vt_nvdec_empty_pool();
    vt_gpu_empty_pools();
    return end_call(&call, VT_OK);
}

static PyObject *decoder_pool_size(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int size;
    return PyArg_ParseTuple(arguments, "i", &size) ? PyLong_FromLong(vt_nvdec_pool_size(size)) : NULL;
}

PyMethodDef vt_py_gpu_functions[] = {
    {"gpu_is_built", is_built, METH_NOARGS, NULL},
    {"gpu_open", open_gpu, METH_VARARGS, NULL},
    {"gpu_allocate", allocate, METH_VARARGS, NULL},
    {"gpu_begin_use", begin_use, METH_VARARGS, NULL},
    {"gpu_end_use", end_use, METH_VARARGS, NULL},
    {"gpu_copy", copy, METH_VARARGS, NULL},
    {"gpu_empty_pools", empty_pools, METH_NOARGS, NULL},
    {"gpu_decoder_pool_size", decoder_pool_size, METH_VARARGS, NULL},
    {"gpu_to_dlpack", vt_py_gpu_to_dlpack, METH_VARARGS, NULL},
    {"gpu_from_dlpack", vt_py_gpu_from_dlpack, METH_O, NULL},
    {NULL},
};
