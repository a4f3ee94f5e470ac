/* The module's table, its exceptions, and what its other files share. */
#include "module.h"

#include "communicator.h"

static PyObject *exception_for;
PyObject *describe_tensor;

static PyObject *package_attribute(const char *module, const char *name) {
  PyObject *imported = PyImport_ImportModule(module);
  PyObject *attribute = imported ? PyObject_GetAttrString(imported, name) : NULL;
  Py_XDECREF(imported);
  return attribute;
}

bool refuse(rondo_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  PyObject *cause = PyUnicode_FromFormatV(format, arguments);
  va_end(arguments);
  PyObject *type = cause ? PyObject_CallFunction(exception_for, "i", (int)status) : NULL;
  if (type)
    PyErr_SetObject(type, cause);
  Py_XDECREF(type);
  Py_XDECREF(cause);
  return false;
}

bool succeeded(rondo_status status) {
  if (PyErr_Occurred())
    return false;
  return status == RONDO_OK || refuse(status, "%s", rondo_last_error());
}

PyObject *list_of(Py_ssize_t count, PyObject *(*item)(const void *source, int index),
                  const void *source) {
  PyObject *list = PyList_New(count);
  for (int index = 0; list && index < count; index++) {
    PyObject *value = item(source, index);
    if (!value || PyList_SetItem(list, index, value) != 0)
      Py_CLEAR(list);
  }
  return list;
}

FILE *output_open(const char *path) {
  FILE *file = fopen(path, "we");
  if (!file)
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
  return file;
}

bool output_close(FILE *file, const char *path, rondo_status status) {
  bool is_well = succeeded(status);
  if (file && fclose(file) != 0 && is_well) {
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
    return false;
  }
  return is_well;
}

int read_size(PyObject *object, void *size) {
  Py_ssize_t value = PyNumber_AsSsize_t(object, PyExc_OverflowError);
  if (PyErr_Occurred())
    return false;
  if (value < 0)
    return refuse(RONDO_INVALID, "a size or a count cannot be %zd", value);
  *(size_t *)size = value;
  return true;
}

int read_collective(PyObject *object, void *collective) {
  const char *name;
  return PyArg_Parse(object, "s", &name) && succeeded(rondo_parse_collective(name, collective));
}

static bool fill(PyObject *module) {
  PyMethodDef *const tables[] = {collective_functions, communicator_functions, job_functions,
                                 memory_functions,     message_functions,      option_functions,
                                 planning_functions,   request_functions,      sealed_box_functions,
                                 nccl_functions};
  for (size_t i = 0; i < sizeof tables / sizeof(PyMethodDef *); i++)
    if (PyModule_AddFunctions(module, tables[i]) != 0)
      return false;
  exception_for = package_attribute("rondo._errors", "exception_for");
  describe_tensor = exception_for ? package_attribute("rondo._tensors", "describe") : NULL;
  return describe_tensor && PyModule_AddStringConstant(module, "VERSION", rondo_version()) == 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rondo._core", .m_size = -1};
  communicators_watch_forks();
  PyObject *module = PyModule_Create(&definition);
  if (module && !fill(module))
    Py_CLEAR(module);
  return module;
}
