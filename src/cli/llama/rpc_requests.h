/* Finds the model's weights in what a client sends to a server. It does no I/O.
 *
 * A request is a command's byte, a length of 8 bytes, and a body. A body that sets a tensor begins
 * with a description, which has the tensor's name and addresses that differ from run to run, and
 * ends with the values. So the weights are all but the head of a long body whose head has a name
 * that ends in ".weight". Prompts and activations have other names, and never reach a disk.
 *
 * The tunnel passes on every byte whatever is decided here, so a change in the protocol cannot
 * change a result. */
#ifndef RONDO_CLI_LLAMA_RPC_REQUESTS_H
#define RONDO_CLI_LLAMA_RPC_REQUESTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REQUEST_PREFIX = 9, REQUEST_HEAD = REQUEST_PREFIX + 400, MOST_BLOCK_BYTES = 2 << 20 };

/* It starts zeroed. */
struct request_scanner {
  char head[REQUEST_HEAD];
  size_t head_length;
  uint64_t plain_left, weights_left; /* of the request, once its head is known */

  uint64_t allocated; /* on the server, since it last freed anything or was sent weights */
  uint64_t loading;   /* what that was when the weights began; 0 from the next allocation on */
};

/* Takes the bytes up to the next weights, and returns how many those are. */
size_t scanner_take_plain(struct request_scanner *s, const char *bytes, size_t length);

/* If weights come next, takes a block of them and returns its length; else 0. */
size_t scanner_take_block(struct request_scanner *s);

#endif
