/* Each launcher reads a host file its own way, and a rank that lands on the wrong machine would
 * only wait for neighbours that look for it elsewhere. */
#include "base/util.h"
#include "join/connect/connect_all.h"
#include "join/job/steps.h"
#include "os/ports.h"
#include "os/system.h"

#include <errno.h>
#include <string.h>

#define TIME_TO_TELL 2.0

enum host_location { HERE, ELSEWHERE, UNKNOWN };

/* An interface may have an address that cannot be bound yet, and a local route one that no
 * interface lists. */
static bool may_be_own(const own_address_list *own, const union address *address) {
  for (size_t i = 0; i < own->count; i++)
    if (address_equals(address, &own->items[i].address))
      return true;
  int fd = socket_open(address->any.sa_family);
  if (fd < 0)
    return errno != EAFNOSUPPORT;
  bool bound = bind(fd, &address->any, address_length(address)) == 0 || errno != EADDRNOTAVAIL;
  descriptor_close(&fd);
  return bound;
}

static enum host_location locate(const struct placement *p, const own_address_list *own,
                                 const char *host) {
  if (p->options->host)
    return same_word(host, p->options->host) ? HERE : ELSEWHERE;
  struct address_list addresses;
  if (address_resolve(host, &addresses) != RONDO_OK)
    return UNKNOWN; /* only its neighbours need to find a host */
  for (int i = 0; i < addresses.count; i++)
    if (may_be_own(own, &addresses.items[i]))
      return HERE;
  return ELSEWHERE;
}

/* The first of the job's hosts that is so, or NULL. */
static const char *find_host(const struct placement *p, const own_address_list *own,
                             enum host_location wanted) {
  for (int host = 0; host < p->host_count; host++) {
    const char *address = p->hosts[p->first_rank[host]];
    if (!address_is_loopback(address) && locate(p, own, address) == wanted)
      return address;
  }
  return NULL;
}

/* How the file's order may have come out otherwise than the launcher's. */
static const char *likely_cause(const struct placement *p) {
  if (p->gathers_lines)
    return "rondo, like Open MPI, adds a repeated host to its first line, but Hydra and Slurm "
           "keep the lines in order; write host:1 on each line for that";
  if (p->skips_slots)
    return "with as many ranks as hosts rondo gives each host one, but launchers fill the slots; "
           "write the slots that the job uses, or pass --map-by node or -ppn 1";
  return "list the hosts in the order of the launcher's ranks (Open MPI 4 starts with the host "
         "that runs mpirun, and srun sorts them unless given -m arbitrary)";
}

/* Hydra and srun leave the other ranks waiting when one fails. So this one calls on its neighbours
 * with a host list that says where it really is, and their handshakes name the difference. */
static void tell_neighbours(struct placement *p, const char *machine) {
  struct job *job = p->job;
  p->hosts[job->rank] =
      pool_printf(&job->pool, "%s, but it was started on %s", p->hosts[job->rank], machine);
  if (!p->hosts[job->rank] || job_plan_connecting(p) != RONDO_OK ||
      job->connect_plan.cable_count == 0)
    return;
  job->connect_plan.timeout = MIN(job->connect_plan.timeout, TIME_TO_TELL);
  connect_to_be_heard(&job->connect_plan);
}

static rondo_status refuse_machine(struct placement *p, const own_address_list *own) {
  int rank = p->job->rank;
  const char *path = p->options->hostfile, *given = p->hosts[rank];
  const char *actual = find_host(p, own, HERE);
  if (actual) {
    tell_neighbours(p, actual);
    return FAIL(RONDO_INVALID, "rank %d was started on %s, but %s puts it on %s: %s", rank, actual,
                path, given, likely_cause(p));
  }
  struct host_name name = host_name();
  const char *machine = p->options->host ? p->options->host : name.text;
  tell_neighbours(p, machine);
  return FAIL(RONDO_INVALID,
              "rank %d was started on %s, but %s puts it on %s, which is not an address of this "
              "machine; if it leads here all the same, as through NAT, set RONDO_HOST=%s",
              rank, machine, path, given, given);
}

rondo_status machine_check(struct placement *p) {
  /* Ranks that listen on loopback, or not at all, cannot be in the wrong place. */
  if (!p->hosts || is_on_one_host(p))
    return RONDO_OK;
  SCOPED_POOL(pool);
  own_address_list own; /* if a sandbox hides them, binding tells */
  TRY(own_addresses_list(&pool, &own));
  const char *given = p->hosts[p->job->rank];
  if (!address_is_loopback(given))
    return locate(p, &own, given) == ELSEWHERE ? refuse_machine(p, &own) : RONDO_OK;
  const char *other = find_host(p, &own, ELSEWHERE);
  if (other)
    return FAIL(RONDO_INVALID,
                "%s puts rank %d on %s, where %s cannot reach it; write this machine's own address",
                p->options->hostfile, p->job->rank, given, other);
  return RONDO_OK;
}
