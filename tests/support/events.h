/* For ranks that must wait for each other outside rondo. An event is a file in the working folder.
 */
#ifndef RONDO_TESTS_EVENTS_H
#define RONDO_TESTS_EVENTS_H

#include "support/rank.h"

#include <fcntl.h>

static inline void announce(const char *event) {
  EXPECT(!close(open(event, O_CREAT | O_WRONLY, 0600)), "cannot make %s", event);
}

static inline void sleep_until(const char *event) {
  while (access(event, F_OK) != 0)
    usleep(1000);
}

#endif
