/* Assertions for programs that run as ranks. A failure ends the process with status 1. */
#ifndef RONDO_TESTS_RANK_H
#define RONDO_TESTS_RANK_H

#include <rondo.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition, ...)                        \
  do {                                                \
    if (!(condition)) {                               \
      fprintf(stderr, "%s:%d: ", __FILE__, __LINE__); \
      fprintf(stderr, __VA_ARGS__);                   \
      fputc('\n', stderr);                            \
      _exit(1);                                       \
    }                                                 \
  } while (0)

#define EXPECT_OK(call) EXPECT((call) == RONDO_OK, "%s: %s", #call, rondo_last_error())

#define EXPECT_ERROR(call, status, words)                                          \
  EXPECT((call) == (status) && strstr(rondo_last_error(), words), "%s: %s", #call, \
         rondo_last_error())

#endif
