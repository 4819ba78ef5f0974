/* Frames in memory, to and from Python. A description is a tuple of VtDescription's fields. */
#include "python/binding.h"

static const char raw_frame_name[] = "vidtensor.raw_frame";

static void free_raw_frame(PyObject *capsule) {
    vt_raw_frame_free(PyCapsule_GetPointer(capsule, raw_frame_name));
}

PyObject *vt_py_raw_frame_wrap(VtRawFrame *frame) {
    return PyCapsule_New(frame, raw_frame_name, free_raw_frame);
}

const VtImage *vt_py_raw_image(PyObject *object) {
    const VtRawFrame *frame = PyCapsule_GetPointer(object, raw_frame_name);
    return frame ? &frame->image : NULL;
}

/* This is a converter for PyArg_ParseTuple. */
static int parse_description(PyObject *tuple, void *result) {
    VtDescription *it = result;
    return PyArg_ParseTuple(tuple, "iiiiiii", &it->pixel_format, &it->width, &it->height, &it->space,
                            &it->range, &it->transfer, &it->primaries);
}

static PyObject *build_description(const VtDescription *it) {
    return Py_BuildValue("iiiiiii", it->pixel_format, it->width, it->height, it->space, it->range,
                         it->transfer, it->primaries);
}

/* Python has already checked the plane against its shape. */
static bool take_gpu_plane(VtImage *image, int plane, PyObject *tuple) {
    Py_ssize_t strides[3];
    if (!PyArg_ParseTuple(tuple, "O&nnn", vt_py_parse_address, &image->planes[plane], strides, strides + 1,
                          strides + 2))
        return false;
    for (int dim = 0; dim < 3; dim++)
        image->strides[plane][dim] = strides[dim];
    image->residence.place = VT_ON_GPU;
    return true;
}

/* The last dimension may be left out if it is 1. */
static bool take_plane(VtImage *image, int plane, const VtPlaneShape *shape, PyObject *object,
                       bool writable) {
    if (PyTuple_Check(object))
        return take_gpu_plane(image, plane, object);
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || PyArray_NDIM(array) < 2 || PyArray_NDIM(array) > 3 ||
        PyArray_TYPE(array) != (shape->item_bytes == 1 ? NPY_UINT8 : NPY_UINT16) ||
        (writable && !PyArray_ISWRITEABLE(array)))
        return false;
    for (int dim = 0; dim < 3; dim++) {
        bool is_given = dim < PyArray_NDIM(array);
        if ((is_given ? PyArray_DIM(array, dim) : 1) != shape->dims[dim])
            return false;
        image->strides[plane][dim] = is_given ? PyArray_STRIDE(array, dim) : 0;
    }
    image->planes[plane] = PyArray_DATA(array);
    return true;
}

static VtDescription describe_array(PyArrayObject *array) {
    if (PyArray_NDIM(array) < 2 || PyArray_DIM(array, 0) > INT32_MAX || PyArray_DIM(array, 1) > INT32_MAX)
        return (VtDescription){-1};
    int channels = PyArray_NDIM(array) == 2 ? 1 : (int)PyArray_DIM(array, 2);
    return vt_description_untagged(vt_pixel_format_of_array(channels, 1, VT_RGB), (int)PyArray_DIM(array, 1),
                                   (int)PyArray_DIM(array, 0));
}

bool vt_py_image(VtImage *image, PyObject *object, VtPyAccess access) {
    bool writable = access == VT_PY_WRITE;
    if (!writable && PyCapsule_IsValid(object, raw_frame_name)) {
        *image = *vt_py_raw_image(object);
        return true;
    }
    PyObject *planes = NULL;
    int32_t m[VT_DISPLAY_MATRIX_SIZE] = {1, 0, 0, 0, 1};
    *image = (VtImage){0};
    if (PyArray_Check(object))
        image->description = describe_array((PyArrayObject *)object);
    else if (!PyArg_ParseTuple(object, "O&O!|f(iiii)", parse_description, &image->description, &PyTuple_Type,
                               &planes, &image->peak_nits, &m[0], &m[1], &m[3], &m[4]))
        return false;
    VtPlaneShape shapes[4];
    int count = vt_plane_shapes(&image->description, shapes);
    bool valid = count == 0 || count == (planes ? PyTuple_Size(planes) : 1);
    for (int i = 0; i < count && valid; i++)
        valid = take_plane(image, i, &shapes[i], planes ? PyTuple_GetItem(planes, i) : object, writable);
    VtError error;
    if (!valid)
        return PyErr_Format(PyExc_ValueError, writable ? "out must be writable, but is read-only"
                                                       : "a frame's planes do not fit its description");
    if (vt_image_complete(image, &error) != VT_OK)
        return vt_py_raise(&error, Py_None);
    vt_image_orient(image, vt_orientation_of_matrix(m));
    return true;
}

/* are_alike(frames): whether a tuple holds only arrays of one shape and dtype */
static PyObject *are_alike(PyObject *Py_UNUSED(module), PyObject *frames) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(frames); i++) {
        PyArrayObject *first = (PyArrayObject *)PyTuple_GetItem(frames, 0),
                      *frame = (PyArrayObject *)PyTuple_GetItem(frames, i);
        if (!PyArray_Check((PyObject *)frame) || PyArray_TYPE(frame) != PyArray_TYPE(first) ||
            !PyArray_SAMESHAPE(frame, first))
            return Py_NewRef(Py_False);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_True);
}

/* raw_planes(frame) -> (description, planes, peak_nits). The planes are read-only, and keep the frame. */
static PyObject *raw_planes(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const VtImage *image = vt_py_raw_image(capsule);
    VtPlaneShape shapes[4];
    int count = image ? vt_plane_shapes(&image->description, shapes) : 0;
    PyObject *planes = image ? PyTuple_New(count) : NULL;
    for (int i = 0; planes && i < count; i++) {
        const int *dims = shapes[i].dims;
        npy_intp item = shapes[i].item_bytes, shape[] = {dims[0], dims[1], dims[2]},
                 strides[] = {image->strides[i][0], item * dims[2], item};
        PyObject *plane =
            PyArray_New(&PyArray_Type, dims[2] == 1 ? 2 : 3, shape, item == 1 ? NPY_UINT8 : NPY_UINT16,
                        strides, image->planes[i], 0, 0, NULL);
        if (!plane || PyTuple_SetItem(planes, i, plane) < 0 ||
            PyArray_SetBaseObject((PyArrayObject *)plane, Py_NewRef(capsule)) < 0)
            Py_CLEAR(planes);
    }
    return planes ? Py_BuildValue("NNf", build_description(&image->description), planes, image->peak_nits)
                  : NULL;
}

/* plane_shapes(description) -> for each plane, ((rows, pixels, channels), dtype, is_regular) */
static PyObject *plane_shapes(PyObject *Py_UNUSED(module), PyObject *tuple) {
    VtDescription description;
    VtPlaneShape shapes[4];
    if (!parse_description(tuple, &description))
        return NULL;
    int count = vt_plane_shapes(&description, shapes);
    if (count == 0)
        return PyErr_Format(PyExc_ValueError, "a frame cannot be %dx%d", description.width,
                            description.height);
    PyObject *result = PyTuple_New(count);
    for (int i = 0; result && i < count; i++) {
        const VtPlaneShape *it = &shapes[i];
        const char *dtype = it->item_bytes == 1 ? "u1" : it->big_endian ? ">u2" : "<u2";
        PyObject *shape =
            Py_BuildValue("(iii)si", it->dims[0], it->dims[1], it->dims[2], dtype, it->is_regular);
        if (!shape || PyTuple_SetItem(result, i, shape) < 0)
            Py_CLEAR(result);
    }
    return result;
}

/* resolve(wanted, source, rotate_degrees) -> (description, whether the source's bytes serve) */
static PyObject *resolve(PyObject *Py_UNUSED(module), PyObject *arguments) {
    VtDescription wanted, source;
    int degrees;
    VtError error;
    if (!PyArg_ParseTuple(arguments, "O&O&i", parse_description, &wanted, parse_description, &source,
                          &degrees))
        return NULL;
    if (vt_description_resolve(&wanted, &source, degrees, &error) != VT_OK)
        return vt_py_raise(&error, Py_None);
    return Py_BuildValue("NN", build_description(&wanted),
                         PyBool_FromLong(degrees % 360 == 0 && vt_description_matches(&wanted, &source)));
}

static PyObject *pixel_format_named(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    return PyArg_ParseTuple(arguments, "s", &name) ? PyLong_FromLong(vt_pixel_format_named(name)) : NULL;
}

static PyObject *pixel_format_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int number;
    return PyArg_ParseTuple(arguments, "i", &number) ? Py_BuildValue("z", vt_pixel_format_name(number))
                                                     : NULL;
}

static PyObject *tag_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int field, number;
    return PyArg_ParseTuple(arguments, "ii", &field, &number) ? Py_BuildValue("z", vt_tag_name(field, number))
                                                              : NULL;
}

/* The start of an array in Apache Arrow's C data interface, declared from its specification. */
typedef struct ArrowArray {
    int64_t length, null_count, offset, buffer_count, child_count;
    const void **buffers;
    struct ArrowArray **children;
} ArrowArray;

/* view_arrow(capsule) -> the bytes of an array of uint8, or of fixed lists of them; or None. They keep the
 * capsule. */
static PyObject *view_arrow(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ArrowArray *array = PyCapsule_GetPointer(capsule, "arrow_array");
    if (!array)
        return NULL;
    const ArrowArray *bytes = array->child_count == 1 ? array->children[0] : array;
    if (array->offset || bytes->offset || bytes->buffer_count != 2 || !bytes->buffers[1])
        return Py_NewRef(Py_None);
    PyObject *view = PyArray_New(&PyArray_Type, 1, &(npy_intp){bytes->length}, NPY_UINT8, NULL,
                                 (void *)bytes->buffers[1], 0, 0, NULL);
    if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(capsule)) < 0)
        Py_CLEAR(view);
    return view;
}

PyMethodDef vt_py_image_functions[] = {
    {"are_alike", are_alike, METH_O, NULL},
    {"raw_planes", raw_planes, METH_O, NULL},
    {"plane_shapes", plane_shapes, METH_O, NULL},
    {"resolve", resolve, METH_VARARGS, NULL},
    {"pixel_format_named", pixel_format_named, METH_VARARGS, NULL},
    {"pixel_format_name", pixel_format_name, METH_VARARGS, NULL},
    {"tag_name", tag_name, METH_VARARGS, NULL},
    {"view_arrow", view_arrow, METH_O, NULL},
    {NULL},
};
