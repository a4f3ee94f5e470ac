/* For a test that links the command's queues, and not the command. Include it once. */
#ifndef RONDO_TESTS_COMMAND_MEMORY_H
#define RONDO_TESTS_COMMAND_MEMORY_H

#include "cli/cli.h"
#include "support/test.h"

void *cli_alloc(size_t count, size_t size) {
  void *memory = calloc(count, size);
  require(memory, "out of memory");
  return memory;
}

#endif
