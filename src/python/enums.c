/* The core's enums, as Python needs them. Python never spells out their values or their order. */
#include "python/binding.h"

#include "base/util.h"
#include "gpu/memory.h"
#include "record/recorder.h"

/* Users choose these by name. Each becomes a tuple, in which a name's position is its value. */
static const char *const dtypes[] = {[VT_UINT8] = "uint8",
                                     [VT_UINT16] = "uint16",
                                     [VT_FLOAT32] = "float32",
                                     [VT_FLOAT16] = "float16",
                                     [VT_BFLOAT16] = "bfloat16"};
static const char *const layouts[] = {[VT_NCHW] = "NCHW", [VT_NHWC] = "NHWC", [VT_CNHW] = "CNHW"};
static const char *const colors[] = {[VT_RGB] = "rgb", [VT_BGR] = "bgr", [VT_GRAY] = "gray"};
static const char *const hwaccels[] = {
    [VT_HWACCEL_AUTO] = "auto", [VT_HWACCEL_NVDEC] = "nvdec", [VT_HWACCEL_OFF] = "off"};
static const char *const on_errors[] = {
    [VT_ON_ERROR_RAISE] = "raise", [VT_ON_ERROR_NEAREST] = "nearest", [VT_ON_ERROR_CONCEAL] = "conceal"};
static const char *const interpolations[] = {
    [VT_BILINEAR] = "bilinear", [VT_BICUBIC] = "bicubic", [VT_NEAREST] = "nearest", [VT_LANCZOS] = "lanczos"};

static const struct {
    const char *name;
    const char *const *members;
    size_t count;
} named_enums[] = {
    {"DTYPES", dtypes, VT_COUNT_OF(dtypes)},
    {"LAYOUTS", layouts, VT_COUNT_OF(layouts)},
    {"COLORS", colors, VT_COUNT_OF(colors)},
    {"HWACCELS", hwaccels, VT_COUNT_OF(hwaccels)},
    {"ON_ERROR", on_errors, VT_COUNT_OF(on_errors)},
    {"INTERPOLATIONS", interpolations, VT_COUNT_OF(interpolations)},
};

/* The Python package chooses these by itself. */
static const struct {
    const char *name;
    int value;
} constants[] = {
    {"ACCESS_UNKNOWN", VT_ACCESS_UNKNOWN},
    {"ACCESS_SEQUENTIAL", VT_ACCESS_SEQUENTIAL},
    {"ACCESS_RANDOM", VT_ACCESS_RANDOM},
    {"RECORD_JPEG", VT_RECORD_JPEG},
    {"RECORD_PLANES", VT_RECORD_PLANES},
    {"RECORD_RGB", VT_RECORD_RGB},
    {"RECORD_COMPACT", VT_RECORD_COMPACT},
    {"RECORD_RAW", VT_RECORD_RAW},
    {"COPY_TO_GPU", VT_TO_GPU},
    {"COPY_WITHIN_GPU", VT_WITHIN_GPU},
    {"COPY_FROM_GPU", VT_FROM_GPU},
};

static PyObject *tuple_of_names(const char *const *members, size_t count) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *member = PyUnicode_InternFromString(members[i]);
        if (!member || PyTuple_SetItem(tuple, (Py_ssize_t)i, member) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

int vt_py_add_enums(PyObject *module) {
    int result = 0;
    for (size_t i = 0; i < VT_COUNT_OF(named_enums) && result == 0; i++) {
        PyObject *names = tuple_of_names(named_enums[i].members, named_enums[i].count);
        result = PyModule_AddObjectRef(module, named_enums[i].name, names);
        Py_XDECREF(names);
    }
    for (size_t i = 0; i < VT_COUNT_OF(constants) && result == 0; i++)
        result = PyModule_AddIntConstant(module, constants[i].name, constants[i].value);
    return result;
}
