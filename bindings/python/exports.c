/* The two ways of lending memory that Python code cannot offer: the buffer protocol and DLPack. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>

enum { most_dimensions = 32 };

typedef struct Layout {
    void *address;
    int rank;
    Py_ssize_t item_bytes;
    Py_ssize_t bytes;
    Py_ssize_t shape[most_dimensions];
    Py_ssize_t strides[most_dimensions];
    char format[4];
} Layout;

/* From a tuple of address, shape, item size and format. */
static int read_layout(PyObject *tuple, Layout *layout) {
    unsigned long long address = 0;
    PyObject *shape = NULL;
    const char *format = NULL;
    if (!PyArg_ParseTuple(tuple, "KO!ns", &address, &PyTuple_Type, &shape, &layout->item_bytes,
                          &format))
        return -1;
    if (PyTuple_Size(shape) > most_dimensions) {
        PyErr_SetString(PyExc_BufferError, "a buffer has at most 32 dimensions");
        return -1;
    }
    layout->address = (void *)(uintptr_t)address;
    layout->rank = (int)PyTuple_Size(shape);
    PyOS_snprintf(layout->format, sizeof layout->format, "%s", format);
    size_t bytes = (size_t)layout->item_bytes;
    for (int at = layout->rank - 1; at >= 0; --at) {
        layout->strides[at] = (Py_ssize_t)bytes;
        layout->shape[at] = PyLong_AsSsize_t(PyTuple_GetItem(shape, at));
        bytes *= (size_t)layout->shape[at];
    }
    layout->bytes = (Py_ssize_t)bytes;
    return PyErr_Occurred() == NULL ? 0 : -1;
}

static int lend_buffer(PyObject *self, Py_buffer *view, int flags) {
    view->obj = NULL;
    Layout *layout = PyMem_Malloc(sizeof *layout);
    PyObject *tuple =
        layout == NULL ? PyErr_NoMemory() : PyObject_CallMethod(self, "_host_layout", NULL);
    int status = tuple == NULL ? -1 : read_layout(tuple, layout);
    Py_XDECREF(tuple);
    if (status == 0 && layout->rank > 1 && (flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS) {
        PyErr_SetString(PyExc_BufferError, "a buffer is in row-major order");
        status = -1;
    }
    if (status == 0)
        status = PyBuffer_FillInfo(view, self, layout->address, layout->bytes, 0, flags);
    if (status != 0) {
        PyMem_Free(layout);
        return -1;
    }
    view->internal = layout;
    if ((flags & PyBUF_ND) == 0) return 0;
    view->itemsize = layout->item_bytes;
    view->ndim = layout->rank;
    view->shape = layout->shape;
    if (view->strides != NULL) view->strides = layout->strides;
    if (view->format != NULL) view->format = layout->format;
    return 0;
}

static void end_buffer(PyObject *self, Py_buffer *view) {
    (void)self;
    PyMem_Free(view->internal);
}

/* DLPack's DLTensor, and its two wrappers. */
typedef struct Tensor {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;

typedef struct Plain {
    Tensor tensor;
    void *owner;
    void (*deleter)(void *);
} Plain;

typedef struct Versioned {
    uint32_t major, minor;
    void *owner;
    void (*deleter)(void *);
    uint64_t flags;
    Tensor tensor;
} Versioned;

typedef struct Loan {
    union {
        Plain plain;
        Versioned versioned;
    } as;
    PyObject *owner;
    int64_t shape[most_dimensions], strides[most_dimensions];
} Loan;

/* The borrower may call it on any thread, and after Python has gone. */
static void end_loan(void *loan) {
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(((Loan *)loan)->owner);
        PyGILState_Release(state);
    }
    free(loan);
}

static const char *const capsule_names[] = {"dltensor", "dltensor_versioned"};

/* A borrower renames the capsule. */
static void end_unused_capsule(PyObject *capsule) {
    for (int at = 0; at < 2; ++at) {
        if (PyCapsule_IsValid(capsule, capsule_names[at]))
            end_loan(PyCapsule_GetPointer(capsule, capsule_names[at]));
    }
}

static PyObject *dlpack(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *owner = NULL;
    PyObject *tuple = NULL;
    Tensor tensor = {.lanes = 1};
    int is_versioned = 0;
    Layout layout;
    if (!PyArg_ParseTuple(arguments, "OO!b(ii)p", &owner, &PyTuple_Type, &tuple, &tensor.code,
                          &tensor.device_type, &tensor.device_id, &is_versioned) ||
        read_layout(tuple, &layout) != 0)
        return NULL;
    Loan *loan = calloc(1, sizeof *loan);
    if (loan == NULL) return PyErr_NoMemory();
    for (int at = 0; at < layout.rank; ++at) {
        loan->shape[at] = layout.shape[at];
        loan->strides[at] = layout.strides[at] / layout.item_bytes;
    }
    tensor.data = layout.address;
    tensor.rank = layout.rank;
    tensor.bits = (uint8_t)(8 * layout.item_bytes);
    tensor.shape = loan->shape;
    tensor.strides = loan->strides;
    if (is_versioned) {
        loan->as.versioned = (Versioned){1, 0, owner, end_loan, 0, tensor};
    } else {
        loan->as.plain = (Plain){tensor, owner, end_loan};
    }
    loan->owner = Py_NewRef(owner);
    PyObject *capsule = PyCapsule_New(loan, capsule_names[is_versioned], end_unused_capsule);
    if (capsule == NULL) end_loan(loan);
    return capsule;
}

/* Python's slots are object pointers, and POSIX lets one hold a function. */
static PyType_Slot lender_slots[] = {{Py_bf_getbuffer, __extension__(void *) lend_buffer},
                                     {Py_bf_releasebuffer, __extension__(void *) end_buffer},
                                     {0, NULL}};
static PyType_Spec lender = {"cistern._exports.Lender", 0, 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, lender_slots};
static PyMethodDef functions[] = {{"dlpack", dlpack, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cistern._exports", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__exports(void) {
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module == NULL ? NULL : PyType_FromSpec(&lender);
    if (type == NULL || PyModule_AddObjectRef(module, "Lender", type) != 0) Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
