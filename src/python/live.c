/* _core.Live. Its frames are raw frames, which a Converter takes. */
#include "python/binding.h"

#include "base/util.h"
#include "live/live.h"

typedef struct Live {
    PyObject_HEAD VtLive *live;
    PyObject *name;
    double max_seconds; /* 0 means no limit. */
} Live;

static void dealloc(PyObject *object) {
    Live *self = (Live *)object;
    vt_live_free(self->live);
    Py_XDECREF(self->name);
    vt_py_free_instance(object);
}

/* Live(descriptor, prefix, name, format, fps, drops_late, threads, max_pixels, max_seconds) */
static PyObject *new_live(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    VtLiveOptions options = {0};
    PyObject *name;
    Py_ssize_t prefix_size;
    int drops_late;
    long long max_pixels;
    double max_seconds;
    if (!PyArg_ParseTuple(arguments, "iy#UzdpiLd", &options.descriptor, &options.prefix, &prefix_size, &name,
                          &options.format, &options.fps, &drops_late, &options.threads, &max_pixels,
                          &max_seconds))
        return NULL;
    options.prefix_size = (size_t)prefix_size;
    options.drops_late = drops_late;
    options.max_pixels = max_pixels;
    Live *self = (Live *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->name = Py_NewRef(name);
    self->max_seconds = max_seconds;
    VtError error;
    if (vt_live_open(&self->live, &options, &error) == VT_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return vt_py_raise(&error, name);
}

/* Takes over the frames. `list` may be NULL after a failure, and so may the result. */
static PyObject *append_frames(PyObject *list, const VtLiveFrame *frames, size_t count) {
    for (const VtLiveFrame *frame = frames; frame < frames + count; frame++) {
        PyObject *raw = list ? vt_py_raw_frame_wrap(frame->raw) : NULL;
        if (!raw)
            vt_raw_frame_free(frame->raw);
        PyObject *item = raw ? Py_BuildValue("NLdd", raw, (long long)frame->index, frame->pts_seconds,
                                             frame->duration_seconds)
                             : NULL;
        if (!item || PyList_Append(list, item) < 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

/* take(most) -> a list of (raw frame, index, pts_seconds, duration_seconds), which is empty at the end */
static PyObject *take(PyObject *object, PyObject *arguments) {
    Live *self = (Live *)object;
    Py_ssize_t most;
    if (!PyArg_ParseTuple(arguments, "n", &most))
        return NULL;
    VtLiveFrame *frames = most > 0 ? vt_array_new((size_t)most, sizeof *frames) : NULL;
    if (!frames)
        return PyErr_NoMemory();
    size_t count = 0;
    VtPyCall call;
    bool succeeded =
        vt_py_begin_timed_call(&call, self->max_seconds) &&
        vt_py_end_call(&call,
                       vt_live_take(self->live, frames, (size_t)most, &count, &call.interrupt, &call.error),
                       self->name, NULL);
    PyObject *list = append_frames(succeeded ? PyList_New(0) : NULL, frames, count);
    free(frames);
    return list;
}

/* display() -> ((height, width), the sample aspect ratio as shown, is_transposed) */
static PyObject *get_display(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    VtLiveDisplay display = vt_live_display(((Live *)object)->live);
    return Py_BuildValue("(ii)(ii)N", display.height, display.width, display.aspect_num, display.aspect_den,
                         PyBool_FromLong(display.is_transposed));
}

static PyObject *get_stats(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    const VtLiveCounts *counts = vt_live_counts(((Live *)object)->live);
    return Py_BuildValue("{sL sL sL sL sL sL}", "frames_decoded", (long long)counts->frames_decoded,
                         "dropped_at_start", (long long)counts->dropped_at_start, "dropped_damaged",
                         (long long)counts->dropped_damaged, "dropped_late", (long long)counts->dropped_late,
                         "losses", (long long)counts->losses, "bytes_read", (long long)counts->bytes_read);
}

static PyObject *close_live(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    VtPyCall call;
    vt_py_begin_call(&call);
    vt_live_close(((Live *)object)->live);
    return vt_py_end_call(&call, VT_OK, Py_None, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"take", take, METH_VARARGS, NULL},
    {"display", get_display, METH_NOARGS, NULL},
    {"stats", get_stats, METH_NOARGS, NULL},
    {"close", close_live, METH_NOARGS, NULL},
    {NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)new_live}, {Py_tp_dealloc, (void *)dealloc}, {Py_tp_methods, methods}, {0, NULL}};

PyType_Spec vt_py_live_spec = {"vidtensor._core.Live", sizeof(Live), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
