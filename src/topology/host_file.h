/* Open MPI, MPICH and Slurm host files. */
#ifndef RONDO_TOPOLOGY_HOST_FILE_H
#define RONDO_TOPOLOGY_HOST_FILE_H

#include "base/pool.h"

struct listed_host {
  const char *address; /* for its data: in lower case, without a user name or brackets */
  int slots;           /* at least 1 */
};

struct host_file {
  VECTOR(struct listed_host) hosts;
  int slots;          /* of all hosts */
  bool gathers_lines; /* a host's later line was moved up past other hosts */
};

rondo_status host_file_read(struct pool *pool, const char *path, struct host_file *file);

/* Whether text has the form of an IP address or a host name, with no port or mask. */
bool is_host_address(const char *text);

#endif
