#include "base/util.h"
#include "join/job/own_rank.h"
#include "join/job/steps.h"
#include "os/address.h"
#include "topology/host_file.h"

#include <string.h>

/* Ranks fill the slots in order, unless there is just one for each host. */
static rondo_status place_ranks(struct placement *p, const struct host_file *file, int ranks) {
  if (ranks > file->slots)
    return FAIL(RONDO_INVALID, "%s has %d slots, but the job has %d ranks", p->options->hostfile,
                file->slots, ranks);
  p->hosts = POOL_NEW(&p->job->pool, const char *, ranks);
  p->first_rank = POOL_NEW(&p->job->pool, int, ranks + 1);
  TRY(pool_status(&p->job->pool));
  bool one_each = ranks == (int)file->hosts.count;
  p->gathers_lines = file->gathers_lines;
  p->skips_slots = one_each && ranks < file->slots;
  for (int rank = 0; rank < ranks; p->first_rank[++p->host_count] = rank) {
    const struct listed_host *host = &file->hosts.items[p->host_count];
    for (int slot = 0; slot < (one_each ? 1 : host->slots) && rank < ranks; slot++)
      p->hosts[rank++] = host->address;
  }
  return RONDO_OK;
}

rondo_status job_load_topology(const rondo_options *options, int ranks, rondo_topology **topology) {
  char switched[32];
  snprintf(switched, sizeof switched, "hyperring:%d", MAX(ranks, 1));
  if (cluster_is_auto(options->cluster))
    return FAIL(RONDO_INVALID, "RONDO_CLUSTER=auto works only with rondo_init; here, use a file "
                               "from rondo discover --write");
  if (options->cluster)
    return rondo_topology_load(options->cluster, topology);
  return rondo_topology_parse(options->topology ? options->topology : switched, topology);
}

/* A cluster file may list machines that each run the same number of ranks. */
static rondo_status fill_machines(struct placement *p, int *rank) {
  struct job *job = p->job;
  int machines = job->topology->nodes, each = p->options->local_ranks, machine;
  int *first_rank = POOL_NEW(&job->pool, int, machines + 1);
  TRY(pool_status(&job->pool));
  for (int i = 0; i <= machines; i++)
    first_rank[i] = i * each;
  if (*rank == NO_RANK) {
    TRY(own_rank_find(job->topology, 0, 1, &machine));
    *rank = first_rank[machine] + p->options->local_rank;
  }
  TRY(topology_expand(&job->topology, first_rank));
  return topology_inherit_addresses(job->topology);
}

static rondo_status record_hosts(const struct placement *p) {
  rondo_topology *t = p->job->topology;
  t->listed_hosts = POOL_NEW(&t->pool, int, t->nodes);
  TRY(pool_status(&t->pool));
  for (int host = 0; host < p->host_count; host++)
    for (int rank = p->first_rank[host]; rank < p->first_rank[host + 1]; rank++)
      t->listed_hosts[rank] = host;
  return RONDO_OK;
}

rondo_status placement_read(struct placement *p) {
  const rondo_options *o = p->options;
  struct job *job = p->job;
  struct host_file file = {0};
  if (o->hostfile)
    TRY(host_file_read(&job->pool, o->hostfile, &file));
  int ranks = o->ranks ? o->ranks : file.slots;
  if (ranks > JOB_MAX_RANKS)
    return FAIL(RONDO_TOO_LARGE, "%s has %d slots; a job's limit is %d", o->hostfile, ranks,
                JOB_MAX_RANKS);
  if (o->hostfile)
    TRY(place_ranks(p, &file, ranks));
  if (!ranks && !o->cluster && !o->topology && o->rank > 0)
    return FAIL(RONDO_INVALID,
                "this process is rank %d, but the number of ranks is unknown. Set RONDO_SIZE or "
                "RONDO_TOPOLOGY",
                o->rank);

  if (!job->topology)
    TRY(job_load_topology(o, p->host_count > 1 ? p->host_count : ranks, &job->topology));
  if (o->cluster && !o->local && topology_is_design(job->topology))
    return FAIL(RONDO_INVALID,
                "%s has no addresses, so it is only a design; use RONDO_CLUSTER=auto, or add "
                "some with rondo topology --write",
                o->cluster);
  if (job->topology->nodes == p->host_count && p->host_count < ranks)
    TRY(topology_expand(&job->topology, p->first_rank));
  int rank = o->rank;
  if (o->cluster && job->topology->addresses && o->local_ranks > 1 &&
      ranks == (int64_t)job->topology->nodes * o->local_ranks)
    TRY(fill_machines(p, &rank));
  const rondo_topology *t = job->topology;
  if (t->nodes > JOB_MAX_RANKS)
    return FAIL(RONDO_TOO_LARGE, "%s has %d nodes; a job's limit is %d", t->name, t->nodes,
                JOB_MAX_RANKS);
  if (ranks != t->nodes && p->host_count > 0 && p->host_count < ranks)
    return FAIL(RONDO_INVALID, "%s has %d nodes, but the job has %d ranks on %d hosts of %s",
                t->name, t->nodes, ranks, p->host_count, o->hostfile);
  if (ranks && ranks != t->nodes)
    return FAIL(RONDO_INVALID, "%s has %d nodes, but %s has %d ranks", t->name, t->nodes,
                o->ranks ? "the job" : o->hostfile, ranks);
  if (rank == NO_RANK && t->nodes > 1 && t->addresses && !o->local)
    TRY(own_rank_find(t, o->local_rank, MAX(o->local_ranks, 1), &rank));
  if (rank == NO_RANK && t->nodes > 1)
    return FAIL(RONDO_INVALID,
                "this process has no rank among the %d; start it with rondo run, mpirun, srun or "
                "torchrun, or set RONDO_RANK",
                t->nodes);
  job->rank = rank == NO_RANK ? 0 : rank;
  if (job->rank < 0 || job->rank >= t->nodes)
    return FAIL(RONDO_INVALID, "there is no rank %d among %d", job->rank, t->nodes);
  return p->host_count > 1 ? record_hosts(p) : RONDO_OK;
}

const char *stated_address(const struct placement *p, int arc) {
  const rondo_topology *t = p->job->topology;
  if (p->options->local)
    return NULL;
  return t->addresses ? t->addresses[arc] : p->hosts ? p->hosts[arc_tail(t, arc)] : NULL;
}

bool is_on_one_host(const struct placement *p) {
  for (int arc = 0; arc < 2 * p->job->topology->cables; arc++)
    if (stated_address(p, arc) && !address_is_loopback(stated_address(p, arc)))
      return false;
  return true;
}

bool is_inside_host(const struct placement *p, int cable) {
  const char *near = stated_address(p, 2 * cable), *far = stated_address(p, 2 * cable + 1);
  return !near || !strcmp(near, far);
}

int count_inside_hosts(const struct placement *p) {
  int inside = 0;
  for (int cable = 0; cable < p->job->topology->cables; cable++)
    inside += is_inside_host(p, cable);
  return inside;
}
