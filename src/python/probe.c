/* _core.probe. */
#include "python/binding.h"

#include "media/container/probe.h"

static PyObject *stream_as_dict(const VtProbedStream *stream) {
    return Py_BuildValue("{ss sz si sy sd sd sL si si si si}", "kind", stream->kind, "codec", stream->codec,
                         "is_default", stream->is_default, "language", stream->language, "duration_seconds",
                         stream->duration_seconds, "average_fps", stream->fps, "num_frames",
                         (long long)stream->frame_count, "width", stream->width, "height", stream->height,
                         "sample_rate", stream->sample_rate, "num_channels", stream->channel_count);
}

static PyObject *as_tuple(const VtProbe *probe) {
    PyObject *streams = PyList_New(probe->stream_count);
    for (int i = 0; streams && i < probe->stream_count; i++) {
        PyObject *stream = stream_as_dict(&probe->streams[i]);
        if (stream)
            PyList_SetItem(streams, i, stream);
        else
            Py_CLEAR(streams);
    }
    return streams ? Py_BuildValue("sdN", probe->container, probe->duration_seconds, streams) : NULL;
}

/* probe(content, offset, size, name, max_frames, max_seconds) -> (container, duration_seconds, streams) */
PyObject *vt_py_probe(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *content, *name, *result = NULL;
    long long offset, size, max_frames;
    double max_seconds;
    VtPySource self = {0};
    if (!PyArg_ParseTuple(arguments, "OLLULd", &content, &offset, &size, &name, &max_frames, &max_seconds) ||
        !vt_py_source_init(&self, content, offset, size))
        return NULL;
    VtProbe probe = {0};
    VtPyCall call;
    if (vt_py_begin_timed_call(&call, max_seconds)) {
        VtSource *source;
        VtStatus status = vt_py_source_open(&self, &source, &call.error);
        if (status == VT_OK)
            status = vt_probe(&probe, source, max_frames, &call.interrupt, &call.error);
        if (vt_py_end_call(&call, status, name, &self.failure))
            result = as_tuple(&probe);
    }
    free(probe.streams);
    vt_py_source_clear(&self);
    return result;
}
