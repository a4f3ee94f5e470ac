/* Sharing a job with rondo's stand-in for NCCL, which the launcher has preloaded. */
#include "communicator.h"

#include "nccl/embedding.h"

#include <dlfcn.h>

#define FIND(function) ((typeof(function) *)dlsym(RTLD_DEFAULT, #function))

static PyObject *nccl_is_loaded(PyObject *module, PyObject *unused) {
  return PyBool_FromLong(FIND(rondo_nccl_attach) != NULL);
}

/* The other functions need that to be true. */
static PyObject *nccl_attach(PyObject *module, PyObject *capsule) {
  struct communicator *c;
  if (!read_communicator(capsule, &c) || !communicator_enter(c, SHARED))
    return NULL;
  rondo_status status;
  WITHOUT_GIL(status = FIND(rondo_nccl_attach)(c->comm));
  communicator_leave(c);
  return none_if(succeeded(status));
}

static PyObject *nccl_detach(PyObject *module, PyObject *capsule) {
  struct communicator *c;
  if (!read_communicator(capsule, &c))
    return NULL;
  bool is_in_use = false;
  if (communicator_open_job(c))
    WITHOUT_GIL(is_in_use = FIND(rondo_nccl_detach)());
  return PyBool_FromLong(is_in_use);
}

static PyObject *nccl_end_program(PyObject *module, PyObject *has_succeeded) {
  WITHOUT_GIL(FIND(rondo_nccl_end_program)(has_succeeded == Py_True));
  Py_RETURN_NONE;
}

PyMethodDef nccl_functions[] = {
    {"nccl_is_loaded", nccl_is_loaded, METH_NOARGS, NULL},
    {"nccl_attach", nccl_attach, METH_O, NULL},
    {"nccl_detach", nccl_detach, METH_O, NULL},
    {"nccl_end_program", nccl_end_program, METH_O, NULL},
    {0},
};
