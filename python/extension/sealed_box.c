/* libsodium's sealed boxes, which only the holder of a private key can open. They carry a job's
 * secret through a store that anyone may read. */
#include "module.h"

#include <sodium.h>

static_assert(crypto_box_PUBLICKEYBYTES == crypto_box_SECRETKEYBYTES, "read_key takes both");

static int read_key(PyObject *object, void *key) {
  Py_ssize_t length;
  if (PyBytes_AsStringAndSize(object, key, &length) != 0)
    return false;
  return length == crypto_box_PUBLICKEYBYTES ||
         refuse(RONDO_INVALID, "a key has %u bytes, not %zd", crypto_box_PUBLICKEYBYTES, length);
}

static bool start_sodium(void) {
  return sodium_init() >= 0 || refuse(RONDO_SYSTEM_ERROR, "libsodium cannot start");
}

static unsigned char *contents(PyObject *bytes) { return (unsigned char *)PyBytes_AsString(bytes); }

/* Returns the public key, and then the private one. */
static PyObject *key_pair(PyObject *module, PyObject *unused) {
  unsigned char public_key[crypto_box_PUBLICKEYBYTES], private_key[crypto_box_SECRETKEYBYTES];
  if (!start_sodium())
    return NULL;
  crypto_box_keypair(public_key, private_key);
  return Py_BuildValue("y#y#", public_key, (Py_ssize_t)sizeof public_key, private_key,
                       (Py_ssize_t)sizeof private_key);
}

static PyObject *seal(PyObject *module, PyObject *args) {
  const unsigned char *message, *public_key;
  Py_ssize_t length;
  if (!PyArg_ParseTuple(args, "y#O&", &message, &length, read_key, &public_key) || !start_sodium())
    return NULL;
  PyObject *box = PyBytes_FromStringAndSize(NULL, length + crypto_box_SEALBYTES);
  if (box && crypto_box_seal(contents(box), message, length, public_key) != 0) {
    Py_CLEAR(box);
    refuse(RONDO_INVALID, "the public key is not a valid one");
  }
  return box;
}

/* Returns None if the box was sealed to another key, or has been changed. */
static PyObject *unseal(PyObject *module, PyObject *args) {
  const unsigned char *box, *public_key, *private_key;
  Py_ssize_t length;
  if (!PyArg_ParseTuple(args, "y#O&O&", &box, &length, read_key, &public_key, read_key,
                        &private_key) ||
      !start_sodium())
    return NULL;
  if (length < crypto_box_SEALBYTES)
    Py_RETURN_NONE;
  PyObject *message = PyBytes_FromStringAndSize(NULL, length - crypto_box_SEALBYTES);
  if (!message ||
      crypto_box_seal_open(contents(message), box, length, public_key, private_key) == 0)
    return message;
  Py_DECREF(message);
  Py_RETURN_NONE;
}

PyMethodDef sealed_box_functions[] = {
    {"key_pair", key_pair, METH_NOARGS, NULL},
    {"seal", seal, METH_VARARGS, NULL},
    {"unseal", unseal, METH_VARARGS, NULL},
    {0},
};
