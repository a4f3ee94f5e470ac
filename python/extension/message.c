/* Messages, ordinary and reliable. They are bytes, whatever the buffer's type. */
#include "communicator.h"

struct arguments {
  PyObject *send, *recv;
  int to, send_tag, from, recv_tag;
};

static bool open_recv(const struct arguments *a, struct call *call, const char *role) {
  call->has_arrival = true;
  return buffer_open(&call->recv, a->recv, WRITES, role);
}

static bool make_send(rondo_comm *comm, const void *arguments, struct call *call,
                      rondo_request **request) {
  const struct arguments *a = arguments;
  if (!buffer_open(&call->send, a->send, READS, "the buffer"))
    return false;
  const void *data = call->send.data;
  size_t bytes = buffer_bytes(&call->send);
  rondo_status status;
  if (request)
    WITHOUT_GIL(status = rondo_isend(comm, data, bytes, a->to, a->send_tag, request));
  else
    WITHOUT_GIL(status = rondo_send(comm, data, bytes, a->to, a->send_tag));
  return succeeded(status);
}

static bool make_receive(rondo_comm *comm, const void *arguments, struct call *call,
                         rondo_request **request) {
  const struct arguments *a = arguments;
  if (!open_recv(a, call, "the buffer"))
    return false;
  void *data = call->recv.data;
  size_t room = buffer_bytes(&call->recv);
  rondo_arrival *arrival = &call->arrival;
  rondo_status status;
  if (request)
    WITHOUT_GIL(status = rondo_ireceive(comm, data, room, a->from, a->recv_tag, arrival, request));
  else
    WITHOUT_GIL(status = rondo_receive(comm, data, room, a->from, a->recv_tag, arrival));
  return succeeded(status);
}

static bool make_exchange(rondo_comm *comm, const void *arguments, struct call *call,
                          rondo_request **request) {
  const struct arguments *a = arguments;
  if (!buffer_open(&call->send, a->send, READS, "send") || !open_recv(a, call, "recv"))
    return false;
  rondo_status status;
  WITHOUT_GIL(status = rondo_send_receive(comm, call->send.data, buffer_bytes(&call->send), a->to,
                                          a->send_tag, call->recv.data, buffer_bytes(&call->recv),
                                          a->from, a->recv_tag, &call->arrival));
  return succeeded(status);
}

static PyObject *send_message(PyObject *module, PyObject *args) {
  struct arguments a = {0};
  PyObject *capsule;
  int starts;
  if (!PyArg_ParseTuple(args, "OpOii", &capsule, &starts, &a.send, &a.to, &a.send_tag))
    return NULL;
  return call_make(capsule, starts, make_send, &a);
}

static PyObject *receive_message(PyObject *module, PyObject *args) {
  struct arguments a = {0};
  PyObject *capsule;
  int starts;
  if (!PyArg_ParseTuple(args, "OpOii", &capsule, &starts, &a.recv, &a.from, &a.recv_tag))
    return NULL;
  return call_make(capsule, starts, make_receive, &a);
}

static PyObject *send_receive(PyObject *module, PyObject *args) {
  struct arguments a = {0};
  PyObject *capsule;
  if (!PyArg_ParseTuple(args, "OOiiOii", &capsule, &a.send, &a.to, &a.send_tag, &a.recv, &a.from,
                        &a.recv_tag))
    return NULL;
  return call_make(capsule, false, make_exchange, &a);
}

static PyObject *probe(PyObject *module, PyObject *args) {
  struct communicator *c;
  int waits, from, tag, is_found = true;
  if (!PyArg_ParseTuple(args, "O&pii", read_communicator, &c, &waits, &from, &tag) ||
      !communicator_enter(c, SHARED))
    return NULL;
  rondo_arrival arrival;
  rondo_status status;
  if (waits)
    WITHOUT_GIL(status = rondo_probe(c->comm, from, tag, &arrival));
  else
    WITHOUT_GIL(status = rondo_iprobe(c->comm, from, tag, &arrival, &is_found));
  communicator_leave(c);
  if (!succeeded(status))
    return NULL;
  return is_found ? arrival_wrap(&arrival) : Py_NewRef(Py_None);
}

/* ---- Reliable delivery ---- */

/* _communicator.py has the same numbers. */
enum delivery { RELIABLE_SEND, STRIPED_SEND, RELIABLE_RECEIVE, RELIABLE_BROADCAST };

static rondo_status deliver(rondo_comm *comm, enum delivery delivery, void *data, size_t *bytes,
                            int rank, int spare_paths) {
  switch (delivery) {
  case RELIABLE_SEND: return rondo_reliable_send(comm, data, *bytes, rank);
  case STRIPED_SEND: return rondo_striped_send(comm, data, *bytes, rank, spare_paths);
  case RELIABLE_RECEIVE: return rondo_reliable_receive(comm, data, *bytes, rank, bytes);
  default: return rondo_reliable_broadcast(comm, data, *bytes, rank);
  }
}

/* Returns the message's length. */
static PyObject *reliable(PyObject *module, PyObject *args) {
  struct communicator *c;
  PyObject *object;
  int delivery, rank, spare_paths = 0;
  if (!PyArg_ParseTuple(args, "O&iOi|i", read_communicator, &c, &delivery, &object, &rank,
                        &spare_paths) ||
      !communicator_enter(c, ALONE))
    return NULL;
  bool writes = delivery == RELIABLE_RECEIVE ||
                (delivery == RELIABLE_BROADCAST && rank != rondo_rank(c->comm));
  struct buffer buffer = {0};
  bool is_open = buffer_open(&buffer, object, writes ? WRITES : READS, "the buffer");
  size_t bytes = buffer_bytes(&buffer);
  rondo_status status = RONDO_OK;
  if (is_open)
    WITHOUT_GIL(status = deliver(c->comm, delivery, buffer.data, &bytes, rank, spare_paths));
  communicator_leave(c);
  PyObject *length = succeeded(status) ? PyLong_FromSize_t(bytes) : NULL;
  buffer_close(&buffer);
  return length;
}

PyMethodDef message_functions[] = {
    {"send", send_message, METH_VARARGS, NULL},
    {"receive", receive_message, METH_VARARGS, NULL},
    {"send_receive", send_receive, METH_VARARGS, NULL},
    {"probe", probe, METH_VARARGS, NULL},
    {"reliable", reliable, METH_VARARGS, NULL},
    {0},
};
