/* rondo._core: the C library for Python, under the stable ABI. It checks whatever could crash the
 * process, and leaves names, defaults and documentation to the package's Python files.
 *
 * A function here that returns NULL or false has set an exception. */
#ifndef RONDO_PYTHON_MODULE_H
#define RONDO_PYTHON_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <rondo.h>

#include <stdbool.h>

/* The library's calls run without the GIL: any may wait, if only for the node's lock. */
#define WITHOUT_GIL(statement)                       \
  do {                                               \
    PyThreadState *own_thread = PyEval_SaveThread(); \
    statement;                                       \
    PyEval_RestoreThread(own_thread);                \
  } while (0)

/* Raises the exception of a status. The format is PyUnicode_FromFormat's. Returns false. */
bool refuse(rondo_status status, const char *format, ...);

/* Whether a call of the library went well, and no signal's handler raised an exception in it. */
bool succeeded(rondo_status status);

static inline PyObject *none_if(bool is_well) { return is_well ? Py_NewRef(Py_None) : NULL; }

/* From _tensors.py. */
extern PyObject *describe_tensor;

/* Builds a list of what `item` gives for 0 to count - 1. */
PyObject *list_of(Py_ssize_t count, PyObject *(*item)(const void *source, int index),
                  const void *source);

/* For a file that the library writes. The path is bytes. */
FILE *output_open(const char *path);
bool output_close(FILE *file, const char *path, rondo_status status);

/* Converters for PyArg_ParseTuple's O&. */
int read_size(PyObject *object, void *size);
int read_collective(PyObject *object, void *collective);

/* options.c */
bool options_read(PyObject *settings, rondo_options *options);

/* planning.c; takes the topology over. */
PyObject *topology_wrap(rondo_topology *topology);

extern PyMethodDef collective_functions[], communicator_functions[], job_functions[],
    memory_functions[], message_functions[], option_functions[], planning_functions[],
    request_functions[], sealed_box_functions[], nccl_functions[];

#endif
