/* The calls on a communicator that move none of the program's data: deadlines, recovery, the
 * leader, and looking inside. */
#include "communicator.h"

#include <string.h>

/* Defines a function of the module, whose first argument is a communicator, from NAME_on. */
#define ON_COMMUNICATOR(name, sharing)                      \
  static PyObject *name(PyObject *module, PyObject *args) { \
    return call_on_communicator(args, sharing, name##_on);  \
  }

static PyObject *call_on_communicator(PyObject *args, enum sharing sharing,
                                      PyObject *(*function)(rondo_comm *comm, PyObject *rest)) {
  struct communicator *c;
  PyObject *capsule = PyTuple_GetItem(args, 0);
  if (!capsule || !read_communicator(capsule, &c) || !communicator_enter(c, sharing))
    return NULL;
  PyObject *rest = PyTuple_GetSlice(args, 1, PyTuple_Size(args));
  PyObject *result = rest ? function(c->comm, rest) : NULL;
  Py_XDECREF(rest);
  communicator_leave(c);
  return result;
}

static PyObject *set_timeout_on(rondo_comm *comm, PyObject *args) {
  double seconds;
  if (!PyArg_ParseTuple(args, "d", &seconds))
    return NULL;
  rondo_status status;
  WITHOUT_GIL(status = rondo_set_timeout(comm, seconds));
  return none_if(succeeded(status));
}

static PyObject *completion_descriptor_on(rondo_comm *comm, PyObject *args) {
  int descriptor;
  rondo_status status;
  WITHOUT_GIL(status = rondo_completion_descriptor(comm, &descriptor));
  return succeeded(status) ? PyLong_FromLong(descriptor) : NULL;
}

/* ---- Members ---- */

static PyObject *int_at(const void *numbers, int index) {
  return PyLong_FromLong(((const int *)numbers)[index]);
}

/* Returns the new rank and size, and then the report. */
static PyObject *change_members(rondo_comm *comm,
                                rondo_status (*change)(rondo_comm *, rondo_recovery *)) {
  rondo_recovery r = {.size = sizeof r};
  rondo_status status;
  WITHOUT_GIL(status = change(comm, &r));
  if (!succeeded(status))
    return NULL;
  return Py_BuildValue("ii(KKKNNiN)", rondo_rank(comm), rondo_size(comm),
                       (unsigned long long)r.epoch, (unsigned long long)r.resume,
                       (unsigned long long)r.repeat, list_of(r.lost_count, int_at, r.lost),
                       list_of(r.old_size, int_at, r.new_ranks), r.old_rank,
                       list_of(r.joined_count, int_at, r.joined));
}

static PyObject *recover_on(rondo_comm *comm, PyObject *args) {
  return change_members(comm, rondo_recover);
}

static PyObject *grow_on(rondo_comm *comm, PyObject *args) {
  return change_members(comm, rondo_grow);
}

static PyObject *last_recovery_on(rondo_comm *comm, PyObject *args) {
  return change_members(comm, rondo_last_recovery);
}

static PyObject *leader_on(rondo_comm *comm, PyObject *args) {
  return PyLong_FromLong(rondo_leader(comm));
}

static PyObject *elect_leader_on(rondo_comm *comm, PyObject *args) {
  size_t priority;
  if (!PyArg_ParseTuple(args, "O&", read_size, &priority))
    return NULL;
  rondo_status status;
  WITHOUT_GIL(status = rondo_elect_leader(comm, priority));
  return succeeded(status) ? leader_on(comm, args) : NULL;
}

/* ---- Looking inside ---- */

/* A copy, since the communicator's own ends with a recovery. */
static PyObject *cabling_on(rondo_comm *comm, PyObject *args) {
  rondo_topology *copy;
  if (!succeeded(rondo_topology_subset(rondo_comm_topology(comm), NULL, rondo_size(comm), &copy)))
    return NULL;
  return topology_wrap(copy);
}

static PyObject *link_at(const void *comm, int index) {
  return PyUnicode_FromFormat("%s", rondo_link_description(comm, index));
}

static PyObject *links_on(rondo_comm *comm, PyObject *args) {
  int count = 0;
  while (rondo_link_description(comm, count))
    count++;
  return list_of(count, link_at, comm);
}

static int read_type(PyObject *object, void *result) {
  rondo_type *type = result;
  const char *name;
  if (!PyArg_Parse(object, "s", &name))
    return false;
  for (*type = RONDO_U8; rondo_type_name(*type); (*type)++)
    if (!strcmp(name, rondo_type_name(*type)))
      return true;
  return refuse(RONDO_INVALID, "there is no type '%s'; they are named like u8, i64 and f32", name);
}

static PyObject *explain_on(rondo_comm *comm, PyObject *args) {
  rondo_collective collective;
  size_t count;
  rondo_type type;
  int root;
  if (!PyArg_ParseTuple(args, "O&O&O&i", read_collective, &collective, read_size, &count, read_type,
                        &type, &root))
    return NULL;
  rondo_explanation e = {.size = sizeof e};
  rondo_status status;
  WITHOUT_GIL(status = rondo_explain(comm, collective, count, type, root, &e));
  if (!succeeded(status))
    return NULL;
  return Py_BuildValue("snndd", e.algorithm, (Py_ssize_t)e.steps, (Py_ssize_t)e.segments,
                       e.predicted, e.limit);
}

static PyObject *double_at(const void *numbers, int index) {
  return PyFloat_FromDouble(((const double *)numbers)[index]);
}

static PyObject *calibrate_on(rondo_comm *comm, PyObject *args) {
  int cables = rondo_topology_cables(rondo_comm_topology(comm));
  double *latencies = PyMem_Calloc(2 * (size_t)cables, sizeof *latencies);
  if (!latencies)
    return PyErr_NoMemory();
  double *bandwidths = latencies + cables;
  rondo_status status;
  WITHOUT_GIL(status = rondo_calibrate(comm, latencies, bandwidths));
  PyObject *result = NULL;
  if (succeeded(status))
    result = Py_BuildValue("NN", list_of(cables, double_at, latencies),
                           list_of(cables, double_at, bandwidths));
  PyMem_Free(latencies);
  return result;
}

static PyObject *trace_start_on(rondo_comm *comm, PyObject *args) {
  rondo_status status;
  WITHOUT_GIL(status = rondo_trace_start(comm));
  return none_if(succeeded(status));
}

static PyObject *trace_stop_on(rondo_comm *comm, PyObject *args) {
  const char *path = NULL;
  if (!PyArg_ParseTuple(args, "|y", &path))
    return NULL;
  FILE *file = path ? output_open(path) : NULL;
  if (path && !file)
    return NULL;
  rondo_status status;
  WITHOUT_GIL(status = rondo_trace_stop(comm, file));
  return none_if(output_close(file, path, status));
}

ON_COMMUNICATOR(set_timeout, SHARED)
ON_COMMUNICATOR(completion_descriptor, SHARED)
ON_COMMUNICATOR(recover, ALONE)
ON_COMMUNICATOR(grow, ALONE)
ON_COMMUNICATOR(last_recovery, ALONE)
ON_COMMUNICATOR(leader, SHARED)
ON_COMMUNICATOR(elect_leader, ALONE)
ON_COMMUNICATOR(cabling, SHARED)
ON_COMMUNICATOR(links, SHARED)
ON_COMMUNICATOR(explain, ALONE)
ON_COMMUNICATOR(calibrate, ALONE)
ON_COMMUNICATOR(trace_start, ALONE)
ON_COMMUNICATOR(trace_stop, ALONE)

PyMethodDef job_functions[] = {
    {"set_timeout", set_timeout, METH_VARARGS, NULL},
    {"completion_descriptor", completion_descriptor, METH_VARARGS, NULL},
    {"recover", recover, METH_VARARGS, NULL},
    {"grow", grow, METH_VARARGS, NULL},
    {"last_recovery", last_recovery, METH_VARARGS, NULL},
    {"leader", leader, METH_VARARGS, NULL},
    {"elect_leader", elect_leader, METH_VARARGS, NULL},
    {"cabling", cabling, METH_VARARGS, NULL},
    {"links", links, METH_VARARGS, NULL},
    {"explain", explain, METH_VARARGS, NULL},
    {"calibrate", calibrate, METH_VARARGS, NULL},
    {"trace_start", trace_start, METH_VARARGS, NULL},
    {"trace_stop", trace_stop, METH_VARARGS, NULL},
    {0},
};
