/* _core.Recorder. It has no lock, because the frame cache never shares one between threads. */
#include "python/binding.h"

#include "record/recorder.h"

typedef struct Recorder {
    PyObject_HEAD VtRecorder *recorder;
} Recorder;

static void dealloc(PyObject *self) {
    vt_recorder_free(((Recorder *)self)->recorder);
    vt_py_free_instance(self);
}

/* Recorder(descriptor, recording, first_frame, view, fps) */
static PyObject *new_recorder(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    int descriptor, recording, fps;
    PyObject *frame, *packed;
    if (!PyArg_ParseTuple(arguments, "iiOOi", &descriptor, &recording, &frame, &packed, &fps))
        return NULL;
    size_t view_count;
    const VtImage *first = vt_py_raw_image(frame);
    const VtView *view = first ? vt_py_views(packed, &view_count) : NULL;
    Recorder *self = view ? (Recorder *)PyType_GenericAlloc(type, 0) : NULL;
    if (!self)
        return NULL;
    VtError error;
    if (vt_recorder_open(&self->recorder, descriptor, (VtRecording)recording, first, view, fps, &error) ==
        VT_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return vt_py_raise(&error, Py_None);
}

static PyObject *add(PyObject *self, PyObject *object) {
    const VtImage *frame = vt_py_raw_image(object);
    if (!frame)
        return NULL;
    bool fits;
    VtPyCall call;
    vt_py_begin_call(&call);
    VtStatus status = vt_recorder_add(((Recorder *)self)->recorder, frame, &fits, &call.error);
    return vt_py_end_call(&call, status, Py_None, NULL) ? PyBool_FromLong(fits) : NULL;
}

static PyObject *finish(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    VtPyCall call;
    vt_py_begin_call(&call);
    VtStatus status = vt_recorder_finish(((Recorder *)self)->recorder, &call.error);
    return vt_py_end_call(&call, status, Py_None, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {{"add", add, METH_O, NULL}, {"finish", finish, METH_NOARGS, NULL}, {NULL}};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)new_recorder}, {Py_tp_dealloc, (void *)dealloc}, {Py_tp_methods, methods}, {0, NULL}};

PyType_Spec vt_py_recorder_spec = {"vidtensor._core.Recorder", sizeof(Recorder), 0,
                                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
