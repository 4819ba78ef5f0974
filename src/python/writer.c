/* _core.Writer. Python's side keeps two threads from using one at once. */
#include "python/binding.h"

#include "base/tensor_types.h"
#include "base/util.h"
#include "write/writer.h"

typedef struct Writer {
    PyObject_HEAD VtWriter *writer;
    PyObject *name;
} Writer;

static void dealloc(PyObject *object) {
    Writer *self = (Writer *)object;
    vt_writer_free(self->writer);
    Py_XDECREF(self->name);
    vt_py_free_instance(object);
}

static bool parse_options(AVDictionary **options, PyObject *pairs) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
        const char *key, *value;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "ss", &key, &value))
            return false;
        if (av_dict_set(options, key, value, 0) < 0)
            return PyErr_NoMemory();
    }
    return true;
}

/* Each is (codec, pixel_format, (numerator, denominator), crf, keyframe_interval, threads, options,
 * is_lenient, (low, high), (height, width)). `options` is a tuple of pairs of str. A size other than zeros
 * announces uint8 RGB. */
static bool parse_video(VtVideoOptions *video, VtDescription *expected, PyObject *tuple) {
    VtEncoding *encoding = &video->encoding;
    VtArray frame = {.dtype = VT_UINT8, .color = VT_RGB, .channels = 3};
    PyObject *pairs;
    int is_lenient;
    if (!PyArg_ParseTuple(tuple, "zi(ii)diiO!p(ff)(ii)", &video->codec, &video->pixel_format,
                          &encoding->fps.num, &encoding->fps.den, &encoding->crf,
                          &encoding->keyframe_interval, &encoding->threads, &PyTuple_Type, &pairs,
                          &is_lenient, &video->value_range.low, &video->value_range.high, &frame.height,
                          &frame.width))
        return false;
    encoding->is_lenient = is_lenient;
    *expected = vt_array_description(&frame);
    video->expected = frame.height ? expected : NULL;
    return parse_options(&encoding->options, pairs);
}

/* Each is (sample_rate, channels, peak, stored_rate, stored_channels, bit_rate). */
static bool parse_sound(VtSoundEncoding *sound, PyObject *tuple) {
    return PyArg_ParseTuple(tuple, "iifiii", &sound->sample_rate, &sound->channels, &sound->peak,
                            &sound->stored_rate, &sound->stored_channels, &sound->bit_rate);
}

static PyObject *open_writer(PyTypeObject *type, PyObject *name, const VtWriterOptions *options) {
    Writer *self = (Writer *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->name = Py_NewRef(name);
    VtError error;
    if (vt_writer_open(&self->writer, options, &error) == VT_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return vt_py_raise(&error, name);
}

/* Writer(name, descriptor, format, videos, sounds). The last two are tuples. */
static PyObject *new_writer(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    enum { MAX_STREAMS = 64 };
    VtVideoOptions videos[MAX_STREAMS] = {0};
    VtDescription expected[MAX_STREAMS];
    VtSoundEncoding sounds[MAX_STREAMS];
    VtWriterOptions options = {.videos = videos, .sounds = sounds};
    PyObject *name, *video_tuples, *sound_tuples;
    if (!PyArg_ParseTuple(arguments, "UizO!O!", &name, &options.descriptor, &options.format, &PyTuple_Type,
                          &video_tuples, &PyTuple_Type, &sound_tuples))
        return NULL;
    options.video_count = (size_t)PyTuple_Size(video_tuples);
    options.sound_count = (size_t)PyTuple_Size(sound_tuples);
    size_t count = options.video_count + options.sound_count;
    if (count < 1 || count > MAX_STREAMS)
        return PyErr_Format(PyExc_ValueError, "a file must have from 1 to %d streams", MAX_STREAMS);
    bool valid = true;
    for (size_t i = 0; i < options.video_count && valid; i++)
        valid = parse_video(&videos[i], &expected[i], PyTuple_GetItem(video_tuples, (Py_ssize_t)i));
    for (size_t i = 0; i < options.sound_count && valid; i++)
        valid = parse_sound(&sounds[i], PyTuple_GetItem(sound_tuples, (Py_ssize_t)i));
    PyObject *self = valid ? open_writer(type, name, &options) : NULL;
    for (size_t i = 0; i < options.video_count; i++)
        av_dict_free(&videos[i].encoding.options);
    return self;
}

/* Each method returns the bytes that a stream has gained. */
static PyObject *end_call(Writer *self, VtPyCall *call, VtStatus status) {
    if (!vt_py_end_call(call, status, self->name, NULL))
        return NULL;
    size_t size;
    const uint8_t *streamed = vt_writer_take_streamed(self->writer, &size);
    return PyBytes_FromStringAndSize((const char *)streamed, (Py_ssize_t)size);
}

static bool parse_array(VtArray *result, PyObject *tuple) {
    enum { MAX_SIDE = 1 << 20 };
    PyArrayObject *array;
    int dtype, color;
    if (!PyArg_ParseTuple(tuple, "O!ii", &PyArray_Type, &array, &dtype, &color))
        return false;
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    if ((unsigned)dtype >= VT_DTYPE_COUNT || PyArray_TYPE(array) != vt_py_numpy_type((VtDtype)dtype) ||
        PyArray_NDIM(array) != 3 || PyArray_SIZE(array) == 0 || VT_MAX(shape[0], shape[1]) > MAX_SIDE ||
        shape[2] == 2 || shape[2] > 4)
        return PyErr_Format(PyExc_ValueError, "a frame cannot have this size");
    *result = (VtArray){PyArray_DATA(array),
                        (VtDtype)dtype,
                        (VtColor)color,
                        (int)shape[0],
                        (int)shape[1],
                        (int)shape[2],
                        {strides[0], strides[1], strides[2]}};
    return true;
}

static bool parse_frame(VtGivenFrame *frame, PyObject *object) {
    bool is_array =
        PyTuple_Check(object) && PyTuple_Size(object) > 0 && PyArray_Check(PyTuple_GetItem(object, 0));
    if (is_array)
        return parse_array(&frame->array, object);
    if (!vt_py_image(&frame->image, object, VT_PY_READ))
        return false;
    return frame->image.residence.place == VT_ON_HOST ||
           PyErr_Format(PyExc_ValueError, "a frame is on a GPU");
}

/* add(stream, frames). Each item of the tuple is (an HWC array, its dtype, its colour order), or an image. */
static PyObject *add(PyObject *object, PyObject *arguments) {
    Writer *self = (Writer *)object;
    PyObject *tuple, *result = NULL;
    unsigned stream;
    if (!PyArg_ParseTuple(arguments, "IO!", &stream, &PyTuple_Type, &tuple))
        return NULL;
    size_t count = (size_t)PyTuple_Size(tuple);
    VtGivenFrame *frames = vt_array_new(count, sizeof *frames);
    if (!frames)
        return PyErr_NoMemory();
    bool valid = true;
    for (size_t i = 0; i < count && valid; i++)
        valid = parse_frame(&frames[i], PyTuple_GetItem(tuple, (Py_ssize_t)i));
    if (valid) {
        VtPyCall call;
        vt_py_begin_call(&call);
        result = end_call(self, &call,
                          vt_writer_add(self->writer, stream, frames, count, &call.interrupt, &call.error));
    }
    free(frames);
    return result;
}

/* add_sound(stream, samples). They are C-contiguous float32 of [channels, samples]. */
static PyObject *add_sound(PyObject *object, PyObject *arguments) {
    Writer *self = (Writer *)object;
    PyArrayObject *samples;
    unsigned stream;
    if (!PyArg_ParseTuple(arguments, "IO!", &stream, &PyArray_Type, &samples))
        return NULL;
    if (PyArray_NDIM(samples) != 2 || PyArray_TYPE(samples) != NPY_FLOAT32 || !PyArray_ISCARRAY_RO(samples))
        return PyErr_Format(PyExc_ValueError, "malformed sound");
    VtSoundRows rows = {PyArray_DATA(samples), (int)VT_MIN(PyArray_DIM(samples, 0), INT_MAX),
                        PyArray_DIM(samples, 1), PyArray_DIM(samples, 1)};
    VtPyCall call;
    vt_py_begin_call(&call);
    return end_call(self, &call,
                    vt_writer_add_sound(self->writer, stream, rows, &call.interrupt, &call.error));
}

static PyObject *finish(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    Writer *self = (Writer *)object;
    VtPyCall call;
    vt_py_begin_call(&call);
    return end_call(self, &call, vt_writer_finish(self->writer, &call.error));
}

static PyMethodDef methods[] = {
    {"add", add, METH_VARARGS, NULL},
    {"add_sound", add_sound, METH_VARARGS, NULL},
    {"finish", finish, METH_NOARGS, NULL},
    {NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)new_writer}, {Py_tp_dealloc, (void *)dealloc}, {Py_tp_methods, methods}, {0, NULL}};

PyType_Spec vt_py_writer_spec = {"vidtensor._core.Writer", sizeof(Writer), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
