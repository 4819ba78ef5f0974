/* _core.Draws. A dataset seeds up to two generators for each item, and NumPy's are slow to make. */
#include "python/binding.h"

#include "base/random.h"
#include "base/util.h"

typedef struct Draws {
    PyObject_HEAD VtRandom random;
} Draws;

typedef struct Entropy {
    uint32_t *words;
    size_t count, capacity;
} Entropy;

static bool add_word(Entropy *entropy, uint32_t word) {
    uint32_t *words = vt_array_reserve(entropy->words, &entropy->capacity, entropy->count + 1, sizeof word);
    if (!words) {
        PyErr_NoMemory();
        return false;
    }
    entropy->words = words;
    words[entropy->count++] = word;
    return true;
}

/* Adds an integer of any size, with its lowest word first. */
static bool add_integer(Entropy *entropy, PyObject *object) {
    PyObject *word_bits = PyLong_FromLong(32), *rest = word_bits ? PyNumber_Index(object) : NULL;
    bool is_done = false;
    while (rest && !is_done) {
        int overflow;
        long long value = PyLong_AsLongLongAndOverflow(rest, &overflow);
        if (overflow <= 0 && value < 0) {
            PyErr_SetString(PyExc_ValueError, "entropy cannot be negative");
            break;
        }
        if (!add_word(entropy, (uint32_t)PyLong_AsUnsignedLongMask(rest)))
            break;
        is_done = !overflow && value <= UINT32_MAX;
        PyObject *higher = is_done ? NULL : PyNumber_Rshift(rest, word_bits);
        Py_DECREF(rest);
        rest = higher;
    }
    Py_XDECREF(rest);
    Py_XDECREF(word_bits);
    return is_done;
}

/* Draws(*entropy). Each call of it gives the next of numpy.random.default_rng(entropy).random(). */
static PyObject *new_draws(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    Entropy entropy = {0};
    bool valid = true;
    for (Py_ssize_t i = 0; i < PyTuple_Size(arguments) && valid; i++)
        valid = add_integer(&entropy, PyTuple_GetItem(arguments, i));
    Draws *self = valid ? (Draws *)PyType_GenericAlloc(type, 0) : NULL;
    if (self)
        self->random = vt_random_seeded(entropy.words, entropy.count);
    free(entropy.words);
    return (PyObject *)self;
}

static PyObject *draw(PyObject *self, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    return PyArg_ParseTuple(arguments, "") ? PyFloat_FromDouble(vt_random_next(&((Draws *)self)->random))
                                           : NULL;
}

static PyType_Slot slots[] = {{Py_tp_new, (void *)new_draws}, {Py_tp_call, (void *)draw}, {0, NULL}};

PyType_Spec vt_py_draws_spec = {"vidtensor._core.Draws", sizeof(Draws), 0,
                                Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
