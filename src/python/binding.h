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

#include "access/decoder/decoder.h"
#include "base/buffer.h"

/* From 3.12 on these macros take no reference, whatever Py_LIMITED_API says, and 3.11 needs one. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED

typedef struct VtModuleState {
    PyTypeObject *index_type;
} VtModuleState;

/* Raises the exception that vidtensor.errors makes of a failure, and returns NULL. `name` names the source,
 * or is None. */
PyObject *vt_py_raise(const VtError *error, PyObject *name);

/* ---- enums.c ---- */

/* Returns -1 with an exception set if it fails. */
int vt_py_add_enums(PyObject *module);

/* ---- call.c ---- */

typedef struct VtPyException {
    PyObject *type, *value, *traceback;
} VtPyException;

/* Moves the raised exception into `kept`, unless that holds one already. */
void vt_py_keep_exception(VtPyException *kept);
void vt_py_drop_exception(VtPyException *kept);
/* Releases an object that failed to open, without losing the exception. Returns NULL. */
PyObject *vt_py_abandon(PyObject *object);

typedef struct VtPyCall {
    PyThreadState *thread;
    double next_check;
    VtPyException signalled;
    VtInterrupt interrupt;
    VtError error;
} VtPyCall;

/* The GIL is released between these two calls. The second returns false with an exception set if the call
 * failed. `callback_failure` may be NULL. */
void vt_py_begin_call(VtPyCall *call);
/* Begins a call that may take `max_seconds`, or any time if that is 0. Time that the Python side of the call
 * has used counts too. Returns false with an exception set, and the GIL held, if it fails. */
bool vt_py_begin_timed_call(VtPyCall *call, double max_seconds);
bool vt_py_end_call(VtPyCall *call, VtStatus status, PyObject *name, VtPyException *callback_failure);

/* ---- source.c ---- */

/* Zero it before initialising it. It must outlive the VtSource that is opened from it. */
typedef struct VtPySource {
    PyObject *path_bytes;
    const char *path;
    Py_buffer memory;      /* It is in use if `memory.obj` is set. */
    PyObject *reader;      /* reader(position, size) -> bytes */
    VtPyException failure; /* An exception from the reader is kept here for the thread that made the call. */
    long long offset, size;
    bool is_local;     /* The reader has an attribute `is_local` that is True. */
    bool can_prefetch; /* It has a method prefetch(spans) -> not None, which takes the bytes of VtSpans. */
} VtPySource;

/* `content` is a path as str, a reader of `size` bytes, or a buffer. Only a path has an `offset`. */
bool vt_py_source_init(VtPySource *self, PyObject *content, long long offset, long long size);
/* This does not need the GIL. */
VtStatus vt_py_source_open(VtPySource *self, VtSource **source, VtError *error);
void vt_py_source_clear(VtPySource *self);
PyObject *vt_py_fingerprint(PyObject *module, PyObject *arguments);

/* ---- tail.c ---- */

PyObject *vt_py_read_tail(PyObject *module, PyObject *arguments);

/* ---- probe.c ---- */

PyObject *vt_py_probe(PyObject *module, PyObject *arguments);

/* ---- array.c ---- */

/* NumPy has no bfloat16, so that travels as uint16. */
int vt_py_numpy_type(VtDtype dtype);
/* Returns a C-contiguous array over a new buffer. `*buffer` is borrowed from the array. */
PyObject *vt_py_array_new(PyObject *shape, int dtype, VtBuffer **buffer);
/* Returns the borrowed VtBuffer that holds an array or a view of one, or NULL if the memory is not ours. */
VtBuffer *vt_py_array_buffer(PyArrayObject *array);
/* Returns the array's data if it is writable, C-contiguous int64. Otherwise it returns NULL with an exception
 * set. */
int64_t *vt_py_frame_numbers(PyArrayObject *array);
PyObject *vt_py_empty(PyObject *module, PyObject *arguments);
PyObject *vt_py_owns(PyObject *module, PyObject *array);
PyObject *vt_py_fetch_add(PyObject *module, PyObject *arguments);

/* ---- dlpack.c ---- */

PyObject *vt_py_to_dlpack(PyObject *module, PyObject *arguments);
PyObject *vt_py_view_dlpack(PyObject *module, PyObject *capsule);
PyObject *vt_py_gpu_to_dlpack(PyObject *module, PyObject *arguments);
PyObject *vt_py_gpu_from_dlpack(PyObject *module, PyObject *capsule);

/* ---- draws.c ---- */

extern PyType_Spec vt_py_draws_spec;

/* ---- gpu.c ---- */

extern PyMethodDef vt_py_gpu_functions[];
/* Takes over the reference, even when it fails. */
PyObject *vt_py_gpu_memory_wrap(VtGpuMemory *memory);
/* These are converters for PyArg_ParseTuple. They give a borrowed VtGpuMemory *, a pointer from an int, and a
 * VtQueue from None or (memory, stream). */
int vt_py_parse_gpu_memory(PyObject *object, void *result);
int vt_py_parse_address(PyObject *object, void *result);
int vt_py_parse_queue(PyObject *object, void *result);

/* ---- index.c ---- */

typedef struct VtPyIndex {
    PyObject_HEAD VtIndex *index;
} VtPyIndex;

extern PyType_Spec vt_py_index_spec;
/* Retains `index`. */
PyObject *vt_py_index_wrap(PyTypeObject *type, VtIndex *index);

/* ---- converter.c ---- */

/* Completes a batch whose counts and queue are set, and returns its array. `views` holds packed VtViews,
 * which the batch borrows. `target` is the shape of a new array, or an array to fill. If the batch's queue
 * names a GPU, it is instead an address and a size in bytes, and is returned as it is. */
PyObject *vt_py_batch_prepare(VtBatch *batch, PyObject *views, PyObject *format, PyObject *target);
/* The result is borrowed from `bytes`. It is NULL, with an exception set, unless that holds a whole number of
 * views. */
const VtView *vt_py_views(PyObject *bytes, size_t *count);

/* ---- image.c ---- */

extern PyMethodDef vt_py_image_functions[];
typedef enum VtPyAccess { VT_PY_READ, VT_PY_WRITE } VtPyAccess;

/* Makes an image that borrows from a raw frame, an HWC array of uint8, or a tuple (description, planes). A
 * plane on a GPU is given as its address and three strides. The tuple may continue with HDR's peak in cd/m2,
 * and then the 2x2 corner of a display matrix. */
bool vt_py_image(VtImage *image, PyObject *object, VtPyAccess access);
/* Takes over `frame` if it succeeds. */
PyObject *vt_py_raw_frame_wrap(VtRawFrame *frame);
/* Returns the borrowed image of a raw frame. For any other object, it returns NULL with an exception set. */
const VtImage *vt_py_raw_image(PyObject *object);

/* ---- The types that have a file of their own ---- */

extern PyType_Spec vt_py_decoder_spec, vt_py_converter_spec, vt_py_recorder_spec, vt_py_sound_spec,
    vt_py_writer_spec, vt_py_live_spec;
/* Returns the borrowed decoder of a Decoder. For any other object, it returns NULL with an exception set. */
VtDecoder *vt_py_decoder_of(PyObject *object);

static inline void vt_py_free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

#endif
