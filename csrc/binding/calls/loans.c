#include "binding/calls/loans.h"
#include "binding/base/errors.h"
#include "binding/base/objects.h"

#include "ops/random/distributions.h"

struct bwpy_loan {
    bw_generator generator;
    PyObject *parts;
    PyObject *guard; /* borrowed from `parts`: NumPy's lock, or Python's generator */
    bw_spare spare;  /* a copy of `gauss_next`, unless the generator has its own */
    bw_spare spare_at_first;
    bool is_pythons;
    bool is_taken; /* false while paused, and if an earlier loan has the same guard */
};

/* As CPython has `_random.Random`. */
typedef struct {
    PyObject ob_base;
    bw_twister twister;
} random_object;

static PyObject *interned(PyObject **cache, const char *text) {
    if (!*cache) *cache = PyUnicode_InternFromString(text);
    return *cache;
}

static struct {
    PyObject *acquire, *release, *gauss_next;
} names;

static bool has_names(void) {
    return interned(&names.acquire, "acquire") && interned(&names.release, "release") &&
           interned(&names.gauss_next, "gauss_next");
}

static bool is_random_object(PyObject *object) {
    for (const PyTypeObject *type = Py_TYPE(object); type; type = type->tp_base) {
        if (strcmp(type->tp_name, "_random.Random") == 0) return type->tp_basicsize == sizeof(random_object);
    }
    return false;
}

/* A RandomState holds a copy of the bit source, then a pointer to that copy, then the spare normal. */
static bw_spare *find_spare(PyObject *legacy, const bw_bit_source *bits) {
    typedef struct {
        bw_bit_source bits;
        const void *to_bits;
        bw_spare spare;
    } fields;
    for (size_t at = 0; at + sizeof(fields) <= (size_t)Py_TYPE(legacy)->tp_basicsize; at += sizeof(void *)) {
        fields *found = (fields *)((char *)legacy + at);
        if (found->to_bits == found && found->bits.state == bits->state) return &found->spare;
    }
    return NULL;
}

static int describe(bwpy_loan *loan, PyObject *parts) {
    enum { BIT_GENERATOR, CAPSULE, LOCK, LEGACY, PART_COUNT };
    loan->generator.spare = &loan->spare;
    loan->is_pythons = !PyTuple_CheckExact(parts);
    if (loan->is_pythons && is_random_object(parts)) {
        loan->generator.bits = bw_twister_bits(&((random_object *)parts)->twister);
        loan->guard = parts;
        return 0;
    }
    if (!loan->is_pythons && PyTuple_GET_SIZE(parts) == PART_COUNT) {
        const bw_bit_source *bits = PyCapsule_GetPointer(PyTuple_GET_ITEM(parts, CAPSULE), "BitGenerator");
        if (!bits) return -1;
        loan->generator.bits = *bits;
        loan->guard = PyTuple_GET_ITEM(parts, LOCK);
        PyObject *legacy = PyTuple_GET_ITEM(parts, LEGACY);
        if (legacy != Py_None) loan->generator.spare = find_spare(legacy, bits);
        if (loan->generator.spare) return 0;
    }
    PyErr_SetString(PyExc_TypeError, "the engine cannot draw from this object");
    return -1;
}

static void free_loan(bwpy_loan *loan) {
    Py_DECREF(loan->parts);
    bw_free(loan);
}

static bwpy_loan *new_loan(PyObject *parts) {
    if (!has_names()) return NULL;
    bwpy_loan *loan = bw_calloc(1, sizeof *loan);
    if (!loan) return (bwpy_loan *)PyErr_NoMemory();
    loan->parts = Py_NewRef(parts);
    if (describe(loan, parts) == 0) return loan;
    free_loan(loan);
    return NULL;
}

static int read_spare(bwpy_loan *loan) {
    PyObject *spare = PyObject_GetAttr(loan->guard, names.gauss_next);
    if (!spare) return -1;
    loan->spare = spare == Py_None ? (bw_spare){0} : (bw_spare){1, PyFloat_AsDouble(spare)};
    loan->spare_at_first = loan->spare;
    Py_DECREF(spare);
    return PyErr_Occurred() ? -1 : 1;
}

static int write_spare(const bwpy_loan *loan) {
    const bw_spare *now = &loan->spare, *before = &loan->spare_at_first;
    if (now->is_held == before->is_held && now->normal == before->normal) return 0;
    PyObject *spare = now->is_held ? PyFloat_FromDouble(now->normal) : Py_NewRef(Py_None);
    const int status = spare ? PyObject_SetAttr(loan->guard, names.gauss_next, spare) : -1;
    Py_XDECREF(spare);
    return status;
}

/* Returns 1 if nobody else can draw from it now, and 0 if that would take waiting. */
static int take(bwpy_loan *loan, bool may_wait) {
    int outcome;
    if (loan->is_pythons) {
        outcome = read_spare(loan);
    } else {
        PyObject *answer =
            PyObject_CallMethodOneArg(loan->guard, names.acquire, may_wait ? Py_True : Py_False);
        outcome = answer ? answer == Py_True : -1;
        Py_XDECREF(answer);
    }
    loan->is_taken = outcome == 1;
    return outcome;
}

static void let_go(bwpy_loan *loan) {
    if (!loan->is_taken) return;
    loan->is_taken = false;
    if (loan->is_pythons) {
        if (write_spare(loan) < 0) PyErr_WriteUnraisable(loan->guard);
        return;
    }
    PyObject *answer = PyObject_CallMethodNoArgs(loan->guard, names.release);
    if (!answer) PyErr_WriteUnraisable(loan->guard);
    Py_XDECREF(answer);
}

void bwpy_loans_pause(bwpy_loans *self) {
    for (int i = 0; i < self->lent.count; i++)
        let_go(self->loans[i]);
    self->needs_gil = false;
}

void bwpy_loans_end(bwpy_loans *self) {
    if (self->lent.count == 0) return;
    PyObject *exception = PyErr_Occurred() ? bwpy_take_exception() : NULL;
    bwpy_loans_pause(self);
    while (self->lent.count > 0)
        free_loan(self->loans[--self->lent.count]);
    if (exception) bwpy_restore_exception(exception);
}

/* Two numbers may name one generator, or two that have one lock. */
static int retake(const bwpy_loans *self, bwpy_loan *loan) {
    for (int i = 0; i < self->lent.count; i++) {
        if (self->loans[i]->guard != loan->guard) continue;
        if (loan->is_pythons) loan->generator.spare = self->loans[i]->generator.spare;
        return 1;
    }
    if (loan->is_pythons) loan->generator.spare = &loan->spare;
    return take(loan, self->lent.count == 0);
}

int bwpy_loans_add(bwpy_loans *self, int64_t number, PyObject *parts) {
    bw_generators *lent = &self->lent;
    bwpy_loan *wanted[1 + BW_MOST_GENERATORS] = {new_loan(parts)};
    if (!wanted[0] || lent->count == BW_MOST_GENERATORS) bwpy_loans_end(self);
    if (!wanted[0]) return -1;
    int64_t numbers[1 + BW_MOST_GENERATORS] = {number};
    const int count = 1 + lent->count;
    for (int i = 1; i < count; i++) {
        wanted[i] = self->loans[i - 1];
        numbers[i] = lent->numbers[i - 1];
    }
    /* Only the first is waited for, and nothing is held meanwhile, so two runs cannot block each other. */
    lent->count = 0;
    bool has_failed = false;
    int unwanted = 0;
    for (int i = 0; i < count; i++) {
        bwpy_loan *loan = wanted[i];
        const int outcome = has_failed ? 0 : retake(self, loan);
        has_failed |= outcome < 0 || (i == 0 && outcome == 0);
        if (outcome != 1) {
            wanted[unwanted++] = loan;
            continue;
        }
        self->needs_gil |= loan->is_pythons;
        self->loans[lent->count] = loan;
        lent->held[lent->count] = &loan->generator;
        lent->numbers[lent->count++] = numbers[i];
    }
    while (unwanted > 0)
        free_loan(wanted[--unwanted]);
    if (!has_failed) return 0;
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_RuntimeError, "a generator's lock could not be taken");
    bwpy_loans_end(self);
    return -1;
}

PyObject *bwpy_distributions(PyObject *Py_UNUSED(module), PyObject *args) {
    int family;
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "i|s:distributions", &family, &path)) return NULL;
    if (family < 0 || family >= BW_FAMILY_COUNT) return PyErr_Format(PyExc_ValueError, "no such family");
    PyObject *found = PyList_New(0);
    if (family == BW_NUMPY_FAMILY && (!path || !bw_load_numpy_distributions(path))) return found;
    for (const bw_distribution *row = bw_families[family]; found && row->name; row++) {
        if (bwpy_append(found, PyUnicode_FromString(row->name)) < 0) Py_CLEAR(found);
    }
    return found;
}

PyObject *bwpy_try_generator(PyObject *Py_UNUSED(module), PyObject *parts) {
    bwpy_loans loans = {0};
    if (bwpy_loans_add(&loans, 0, parts) < 0) return NULL;
    const bw_generator *generator = loans.lent.held[0];
    const bw_spare spare = *generator->spare;
    const double uniform = bw_next_double(generator);
    bwpy_loans_end(&loans);
    return Py_BuildValue("dd", spare.is_held ? spare.normal : 0.0, uniform);
}
