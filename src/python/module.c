/* vidtensor._core: the module, and the one place where errors become exceptions. */
#define VT_DEFINES_NUMPY_API
#include "python/binding.h"

#include "base/cpu.h"

/* Returns a new reference to the class of exception that a status becomes. */
static PyObject *exception_class(PyObject *errors, VtStatus status) {
    switch (status) {
    case VT_ERROR_ARGUMENT: return Py_NewRef(PyExc_ValueError);
    case VT_ERROR_MEMORY: return Py_NewRef(PyExc_MemoryError);
    case VT_ERROR_SYSTEM:
    case VT_ERROR_CALLBACK: return Py_NewRef(PyExc_OSError);
    case VT_ERROR_OPEN: return PyObject_GetAttrString(errors, "OpenError");
    case VT_ERROR_NO_VIDEO: return PyObject_GetAttrString(errors, "NoVideoStreamError");
    case VT_ERROR_NO_AUDIO: return PyObject_GetAttrString(errors, "NoAudioStreamError");
    case VT_ERROR_STREAM: return PyObject_GetAttrString(errors, "StreamIndexError");
    case VT_ERROR_DECODE: return PyObject_GetAttrString(errors, "DecodeError");
    case VT_ERROR_LIMIT: return PyObject_GetAttrString(errors, "LimitError");
    case VT_ERROR_INDEX: return PyObject_GetAttrString(errors, "RefusedIndexError");
    case VT_ERROR_DEVICE:
    case VT_OK: break;
    }
    return Py_NewRef(PyExc_RuntimeError);
}

PyObject *vt_py_raise(const VtError *error, PyObject *name) {
    PyObject *errors = PyImport_ImportModule("vidtensor.errors");
    PyObject *kind = errors ? exception_class(errors, error->status) : NULL;
    PyObject *message =
        kind ? PyUnicode_DecodeUTF8(error->message, (Py_ssize_t)strlen(error->message), "replace") : NULL;
    PyObject *exception =
        message ? PyObject_CallMethod(errors, "from_core", "OOiO", kind, message, error->system_errno, name)
                : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(message);
    Py_XDECREF(kind);
    Py_XDECREF(errors);
    return NULL;
}

static PyObject *simd_level(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyUnicode_FromString(vt_simd_name(vt_simd_level()));
}

static PyObject *ffmpeg_version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyUnicode_FromString(av_version_info());
}

static PyObject *cpu_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromLong(vt_cpu_count());
}

static PyObject *widen_pool(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(arguments, "n", &bytes))
        return NULL;
    vt_buffer_widen_pool(bytes);
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"simd_level", simd_level, METH_NOARGS,
     "simd_level()\n--\n\nThe instruction set in use: 'scalar', 'neon', 'avx2' or 'avx512'."},
    {"ffmpeg_version", ffmpeg_version, METH_NOARGS, "ffmpeg_version()\n--\n\nThe version of FFmpeg in use."},
    {"cpu_count", cpu_count, METH_NOARGS, NULL},
    {"fingerprint", vt_py_fingerprint, METH_VARARGS, NULL},
    {"read_tail", vt_py_read_tail, METH_VARARGS, NULL},
    {"probe", vt_py_probe, METH_VARARGS, NULL},
    {"empty", vt_py_empty, METH_VARARGS, NULL},
    {"widen_pool", widen_pool, METH_VARARGS, NULL},
    {"fetch_add", vt_py_fetch_add, METH_VARARGS, NULL},
    {"owns", vt_py_owns, METH_O, NULL},
    {"to_dlpack", vt_py_to_dlpack, METH_VARARGS, NULL},
    {"view_dlpack", vt_py_view_dlpack, METH_O, NULL},
    {NULL},
};

static int execute(PyObject *module) {
    if (_import_array() < 0 || vt_py_add_enums(module) < 0 ||
        PyModule_AddFunctions(module, vt_py_image_functions) < 0 ||
        PyModule_AddFunctions(module, vt_py_gpu_functions) < 0)
        return -1;
    VtModuleState *state = PyModule_GetState(module);
    state->index_type = (PyTypeObject *)PyType_FromModuleAndSpec(module, &vt_py_index_spec, NULL);
    if (!state->index_type || PyModule_AddType(module, state->index_type) < 0)
        return -1;
    PyType_Spec *specs[] = {
        &vt_py_decoder_spec, &vt_py_converter_spec, &vt_py_recorder_spec, &vt_py_draws_spec,
        &vt_py_sound_spec,   &vt_py_writer_spec,    &vt_py_live_spec,     NULL};
    int result = 0;
    for (PyType_Spec **spec = specs; *spec && result == 0; spec++) {
        PyObject *type = PyType_FromModuleAndSpec(module, *spec, NULL);
        result = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
        Py_XDECREF(type);
    }
    return result;
}

static int traverse(PyObject *module, visitproc visit, void *arg) {
    Py_VISIT(((VtModuleState *)PyModule_GetState(module))->index_type);
    return 0;
}

static int clear(PyObject *module) {
    VtModuleState *state = PyModule_GetState(module);
    PyObject *type = (PyObject *)state->index_type;
    state->index_type = NULL;
    Py_XDECREF(type);
    return 0;
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)execute}, {0, NULL}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "vidtensor._core",
    .m_size = sizeof(VtModuleState),
    .m_methods = functions,
    .m_slots = slots,
    .m_traverse = traverse,
    .m_clear = clear,
};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
