#include "buffer.h"

#include <string.h>

/* ---- Elements, from a format of the struct module ---- */

static bool find_type(const rondo_type candidates[4], size_t size, rondo_type *type) {
  for (int i = 0; i < 4; i++)
    if (rondo_type_size(candidates[i]) == size) {
      *type = candidates[i];
      return true;
    }
  return false;
}

/* A letter's size depends on the format's prefix, so the buffer's own figure decides. */
static bool find_number(const char *code, size_t size, rondo_type *type) {
  static const struct {
    const char *letters;
    rondo_type types[4];
  } families[] = {{"efd", {RONDO_F16, RONDO_F32, RONDO_F64, RONDO_F64}},
                  {"bhilqn", {RONDO_I8, RONDO_I16, RONDO_I32, RONDO_I64}},
                  {"BHILQN", {RONDO_U8, RONDO_U16, RONDO_U32, RONDO_U64}},
                  {"E", {RONDO_BF16, RONDO_BF16, RONDO_BF16, RONDO_BF16}}}; /* _tensors.py's own */
  if (strlen(code) != 1)
    return false;
  for (size_t i = 0; i < sizeof families / sizeof *families; i++)
    if (strchr(families[i].letters, *code))
      return find_type(families[i].types, size, type);
  return false;
}

/* The names of fields stand between colons. */
static bool holds_objects(const char *format) {
  bool is_in_name = false;
  for (const char *c = format; *c; c++) {
    is_in_name ^= *c == ':';
    if (*c == 'O' && !is_in_name)
      return true;
  }
  return false;
}

static bool read_format(struct buffer *b, const char *format) {
  _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "< is the machine's own order");
  const char *code = format + strspn(format, "@=<^");
  b->type = RONDO_U8;
  if (find_number(code, b->element_size, &b->type))
    b->kind = ELEMENT_NUMBER;
  else if (*code == 'Z' && find_number(code + 1, b->element_size / 2, &b->type))
    b->kind = ELEMENT_COMPLEX;
  else if (!strcmp(code, "?"))
    b->kind = ELEMENT_BOOL;
  else
    b->kind = ELEMENT_OPAQUE;
  if (b->kind != ELEMENT_OPAQUE || !holds_objects(code))
    return true;
  PyErr_Format(PyExc_TypeError, "%s holds Python objects, which mean nothing to another process",
               b->role);
  return false;
}

/* ---- Opening ---- */

static bool open_view(struct buffer *b, PyObject *object, enum access access) {
  Py_buffer *view = &b->view;
  if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) != 0)
    return false;
  if (access == WRITES && view->readonly)
    return refuse(RONDO_INVALID, "%s is read-only, but the call writes to it", b->role);
  if (!PyBuffer_IsContiguous(view, 'C'))
    return refuse(RONDO_INVALID, "%s is not contiguous in row-major order", b->role);
  b->data = view->buf;
  b->element_size = view->itemsize > 0 ? view->itemsize : 1;
  b->elements = view->len / b->element_size;
  return read_format(b, view->format ? view->format : "B");
}

/* Tensors have no buffer protocol. */
static bool open_tensor(struct buffer *b, PyObject *object) {
  b->owner = PyObject_CallFunction(describe_tensor, "Os", object, b->role);
  PyObject *storage;
  unsigned long long address;
  const char *format;
  if (!b->owner || !PyArg_ParseTuple(b->owner, "OKO&O&s", &storage, &address, read_size,
                                     &b->elements, read_size, &b->element_size, &format))
    return false;
  b->data = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
  return read_format(b, format);
}

bool buffer_open(struct buffer *buffer, PyObject *object, enum access access, const char *role) {
  buffer->role = role;
  if (PyObject_CheckBuffer(object))
    return open_view(buffer, object, access);
  return open_tensor(buffer, object);
}

void buffer_close(struct buffer *buffer) {
  if (buffer->view.obj)
    PyBuffer_Release(&buffer->view);
  Py_CLEAR(buffer->owner);
}

/* ---- Types and operations ---- */

static const char *element_name(const struct buffer *b) {
  static const char *const names[] = {
      [ELEMENT_BOOL] = "bool", [ELEMENT_COMPLEX] = "complex", [ELEMENT_OPAQUE] = "opaque"};
  return b->kind == ELEMENT_NUMBER ? rondo_type_name(b->type) : names[b->kind];
}

bool buffers_check_alike(const struct buffer *a, const struct buffer *b) {
  if (a->kind == b->kind && a->type == b->type && a->element_size == b->element_size)
    return true;
  PyErr_Format(PyExc_TypeError, "%s has %s elements of %zu bytes, but %s has %s ones of %zu",
               a->role, element_name(a), a->element_size, b->role, element_name(b),
               b->element_size);
  return false;
}

static bool parse_op(const char *name, rondo_op *op) {
  for (*op = RONDO_SUM; rondo_op_name(*op); (*op)++)
    if (!strcmp(name, rondo_op_name(*op)))
      return true;
  return refuse(RONDO_INVALID,
                "there is no operation '%s'; try sum, average, product, min, max, land, lor, lxor, "
                "band, bor or bxor",
                name);
}

/* As in NumPy and PyTorch, truth values add up to a truth value. */
static rondo_op op_on_bools(rondo_op op) {
  if (op == RONDO_SUM)
    return RONDO_LOR;
  return op == RONDO_PRODUCT ? RONDO_LAND : op;
}

static bool op_has_meaning(enum element_kind kind, rondo_op op) {
  switch (kind) {
  case ELEMENT_NUMBER: return true;
  case ELEMENT_BOOL: return op != RONDO_AVERAGE;
  case ELEMENT_COMPLEX: return op == RONDO_SUM || op == RONDO_AVERAGE;
  default: return false;
  }
}

bool buffer_find_op(const struct buffer *buffer, const char *name, rondo_op *op) {
  if (!parse_op(name, op))
    return false;
  if (!op_has_meaning(buffer->kind, *op)) {
    PyErr_Format(PyExc_TypeError, "%s has %s elements, which rondo cannot combine by %s",
                 buffer->role, element_name(buffer), name);
    return false;
  }
  if (buffer->elements > 0 && (uintptr_t)buffer->data % rondo_type_size(buffer->type) != 0)
    return refuse(RONDO_INVALID, "%s is not aligned for its elements", buffer->role);
  if (buffer->kind == ELEMENT_BOOL)
    *op = op_on_bools(*op);
  return true;
}
