/* _core.Sound. Every call into the core runs without the GIL. */
#include "python/binding.h"

#include "audio/sound.h"
#include "base/util.h"

typedef struct Sound {
    PyObject_HEAD VtSound *sound;
    PyObject *name;
    VtPySource source;
    double max_seconds; /* 0 means no limit. */
} Sound;

static bool end_call(VtPyCall *call, Sound *self, VtStatus status) {
    return vt_py_end_call(call, status, self->name, &self->source.failure);
}

static void dealloc(PyObject *object) {
    Sound *self = (Sound *)object;
    PyObject_GC_UnTrack(self);
    vt_sound_free(self->sound);
    vt_py_source_clear(&self->source);
    vt_py_drop_exception(&self->source.failure);
    Py_XDECREF(self->name);
    vt_py_free_instance(object);
}

static int traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(((Sound *)object)->source.reader);
    return 0;
}

/* A decoder's file may have been moved or replaced since, so its path is not opened again. */
static bool open_sound(Sound *self, VtDecoder *decoder, VtAudioOptions options) {
    VtSource *source;
    VtPyCall call;
    if (!vt_py_begin_timed_call(&call, self->max_seconds))
        return false;
    VtStatus status = decoder && self->source.path
                          ? vt_decoder_share_file(decoder, &source, &call.interrupt, &call.error)
                          : vt_py_source_open(&self->source, &source, &call.error);
    if (status == VT_OK)
        status = vt_sound_open(&self->sound, source, options, &call.interrupt, &call.error);
    return end_call(&call, self, status);
}

/* Sound(source, offset, size, name, stream_index, video_stream, max_frames, max_seconds, decoder). `decoder`
 * is None, or a Decoder of the same source. */
static PyObject *new_sound(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *source, *name, *given;
    long long offset, size, max_frames;
    VtAudioOptions options;
    double max_seconds;
    if (!PyArg_ParseTuple(arguments, "OLLUiiLdO", &source, &offset, &size, &name, &options.stream_index,
                          &options.video_stream, &max_frames, &max_seconds, &given))
        return NULL;
    options.max_frames = max_frames;
    VtDecoder *decoder = given == Py_None ? NULL : vt_py_decoder_of(given);
    Sound *self = decoder || given == Py_None ? (Sound *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self)
        return NULL;
    self->name = Py_NewRef(name);
    self->max_seconds = max_seconds;
    if (vt_py_source_init(&self->source, source, offset, size) && open_sound(self, decoder, options))
        return (PyObject *)self;
    return vt_py_abandon((PyObject *)self);
}

static PyObject *close_sound(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    Sound *self = (Sound *)object;
    VtPyCall call;
    vt_py_begin_call(&call);
    if (!end_call(&call, self, vt_sound_close(self->sound, &call.interrupt, &call.error)))
        return NULL;
    vt_py_source_clear(&self->source);
    return Py_NewRef(Py_None);
}

/* set_clock(index). The index is that of the file's video. */
static PyObject *set_clock(PyObject *object, PyObject *arguments) {
    Sound *self = (Sound *)object;
    VtModuleState *state = PyType_GetModuleState(Py_TYPE(object));
    VtPyIndex *video;
    if (!PyArg_ParseTuple(arguments, "O!", state->index_type, &video))
        return NULL;
    const VtIndex *index = video->index;
    VtVideoClock clock = {true, vt_index_container_start_seconds(index),
                          vt_array_new(index->time_shift_count, sizeof(double)), index->time_shift_count};
    if (!clock.shifts)
        return PyErr_NoMemory();
    for (size_t i = 0; i < clock.shift_count; i++)
        clock.shifts[i] = index->time_shifts[i].seconds;
    VtPyCall call;
    vt_py_begin_call(&call);
    return end_call(&call, self, vt_sound_set_clock(self->sound, clock, &call.interrupt, &call.error))
               ? Py_NewRef(Py_None)
               : NULL;
}

/* info(rate) -> dict. A rate of 0 is the stream's own. */
static PyObject *get_info(PyObject *object, PyObject *arguments) {
    Sound *self = (Sound *)object;
    int rate;
    VtSoundInfo info;
    VtPyCall call;
    if (!PyArg_ParseTuple(arguments, "i", &rate) || !vt_py_begin_timed_call(&call, self->max_seconds) ||
        !end_call(&call, self, vt_sound_info(self->sound, rate, &info, &call.interrupt, &call.error)))
        return NULL;
    return Py_BuildValue("{si si ss ss ss si si sL sd sd sL}", "stream_index", info.stream_index,
                         "clock_stream", info.clock_stream, "container", info.container, "codec", info.codec,
                         "sample_format", info.sample_format, "sample_rate", info.sample_rate, "num_channels",
                         info.channels, "bit_rate", (long long)info.bit_rate, "container_start_seconds",
                         info.container_start_seconds, "begin_seconds", info.begin_seconds, "samples",
                         (long long)info.samples);
}

/* read(first, rate, out, keeps_power=False) -> whether `out` is filled. It is float32 of [channels, samples],
 * with contiguous rows. */
static PyObject *read_samples(PyObject *object, PyObject *arguments) {
    Sound *self = (Sound *)object;
    long long first;
    int rate, keeps_power = false;
    PyArrayObject *out;
    if (!PyArg_ParseTuple(arguments, "LiO!|p", &first, &rate, &PyArray_Type, &out, &keeps_power))
        return NULL;
    if (PyArray_NDIM(out) != 2 || PyArray_TYPE(out) != NPY_FLOAT32 || !PyArray_ISBEHAVED(out) ||
        PyArray_DIM(out, 0) > VT_MAX_CHANNELS ||
        (PyArray_DIM(out, 1) > 1 && PyArray_STRIDE(out, 1) != sizeof(float)) || rate < 1 ||
        rate > VT_MAX_SAMPLE_RATE || llabs(first) > VT_MAX_POSITION)
        return PyErr_Format(PyExc_ValueError, "malformed request");
    VtSamples samples = {PyArray_DATA(out),
                         (int)PyArray_DIM(out, 0),
                         rate,
                         PyArray_DIM(out, 1),
                         PyArray_STRIDE(out, 0) / (npy_intp)sizeof(float),
                         keeps_power};
    bool is_filled;
    VtPyCall call;
    if (!vt_py_begin_timed_call(&call, self->max_seconds) ||
        !end_call(&call, self,
                  vt_sound_read(self->sound, first, samples, &is_filled, &call.interrupt, &call.error)))
        return NULL;
    return PyBool_FromLong(is_filled);
}

static PyMethodDef methods[] = {
    {"close", close_sound, METH_NOARGS, NULL},
    {"set_clock", set_clock, METH_VARARGS, NULL},
    {"info", get_info, METH_VARARGS, NULL},
    {"read", read_samples, METH_VARARGS, NULL},
    {NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)new_sound},
    {Py_tp_dealloc, (void *)dealloc},
    {Py_tp_traverse, (void *)traverse},
    {Py_tp_methods, methods},
    {0, NULL},
};

PyType_Spec vt_py_sound_spec = {"vidtensor._core.Sound", sizeof(Sound), 0,
                                Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_GC, slots};
