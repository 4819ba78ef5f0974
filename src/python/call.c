/* Calls the core without the GIL, in a way that Ctrl-C can still interrupt. */
#include "python/binding.h"

/* Taking the GIL can mean waiting for another thread to release it, so signals are checked only this
 * often. */
#define SECONDS_BETWEEN_SIGNAL_CHECKS 0.2

void vt_py_keep_exception(VtPyException *kept) {
    if (kept->type)
        PyErr_Clear();
    else
        PyErr_Fetch(&kept->type, &kept->value, &kept->traceback);
}

void vt_py_drop_exception(VtPyException *kept) {
    Py_CLEAR(kept->type);
    Py_CLEAR(kept->value);
    Py_CLEAR(kept->traceback);
}

PyObject *vt_py_abandon(PyObject *object) {
    VtPyException failure = {0};
    vt_py_keep_exception(&failure);
    Py_DECREF(object);
    PyErr_Restore(failure.type, failure.value, failure.traceback);
    return NULL;
}

/* Only the main thread gets signals. Others are told to stop through vidtensor._base.threads. */
static bool is_cancelled(void) {
    PyObject *threads = PyImport_ImportModule("vidtensor._base.threads");
    PyObject *result = threads ? PyObject_CallMethod(threads, "check_not_stopped", NULL) : NULL;
    Py_XDECREF(threads);
    Py_XDECREF(result);
    return !result;
}

static bool check_signals(void *opaque) {
    VtPyCall *call = opaque;
    if (!call->signalled.type && vt_now_seconds() >= call->next_check) {
        PyEval_RestoreThread(call->thread);
        if (PyErr_CheckSignals() < 0 || is_cancelled())
            vt_py_keep_exception(&call->signalled);
        call->thread = PyEval_SaveThread();
        call->next_check = vt_now_seconds() + SECONDS_BETWEEN_SIGNAL_CHECKS;
    }
    return call->signalled.type != NULL;
}

void vt_py_begin_call(VtPyCall *call) {
    call->next_check = vt_now_seconds() + SECONDS_BETWEEN_SIGNAL_CHECKS;
    call->signalled = (VtPyException){0};
    call->interrupt = (VtInterrupt){check_signals, call};
    call->thread = PyEval_SaveThread();
}

bool vt_py_begin_timed_call(VtPyCall *call, double max_seconds) {
    VtDeadline deadline = {0};
    if (max_seconds > 0) {
        PyObject *deadlines = PyImport_ImportModule("vidtensor._base.deadlines");
        PyObject *left = deadlines ? PyObject_CallMethod(deadlines, "seconds_left", "d", max_seconds) : NULL;
        deadline = (VtDeadline){max_seconds, vt_now_seconds() + (left ? PyFloat_AsDouble(left) : 0)};
        Py_XDECREF(left);
        Py_XDECREF(deadlines);
        if (PyErr_Occurred())
            return false;
    }
    vt_py_begin_call(call);
    call->interrupt.deadline = deadline;
    return true;
}

bool vt_py_end_call(VtPyCall *call, VtStatus status, PyObject *name, VtPyException *callback_failure) {
    PyEval_RestoreThread(call->thread);
    if (status == VT_OK && !call->signalled.type)
        return true;
    VtPyException *kept = call->signalled.type || !callback_failure ? &call->signalled : callback_failure;
    VtPyException raised = *kept;
    *kept = (VtPyException){0};
    if (callback_failure)
        vt_py_drop_exception(callback_failure);
    if (raised.type)
        PyErr_Restore(raised.type, raised.value, raised.traceback);
    else
        vt_py_raise(&call->error, name);
    return false;
}
