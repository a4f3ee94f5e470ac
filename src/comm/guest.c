/* A communicator that is the guest of another system, whose allgather stands in for the host file,
 * the secret and the control connections.
 *
 * After each step that may fail on some ranks only, all trade verdicts. So all make the same
 * allgathers, and all return the same status. */
#include "base/float_mode.h"
#include "base/sized.h"
#include "comm/comm.h"
#include "join/settings/interfaces.h"
#include "link/tcp.h"
#include "os/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* All ranks are known to be there, so a connection that takes longer will not come. */
#define CONNECT_TIMEOUT 10.0

/* Seconds of silence that a guest with groups bears with. Its host decides who is dead. */
#define ALMOST_FOR_EVER 1e6

/* Builds must keep this layout, or they could not even tell each other that they differ. */
struct verdict {
  rondo_status status;
  int port;
  struct key key; /* rank 0's counts */
  unsigned char digest[crypto_generichash_BYTES];
  char cause[ERROR_TEXT_SIZE]; /* of a failure; or else how the summary begins */
};

struct joining {
  struct pool pool;
  const rondo_transport *transport;
  rondo_options options;
  rondo_comm *comm;
  int port_holder;
  struct job_summary summary; /* of the build alone, until the job is read */
  struct verdict own, *verdicts;
  struct interfaces *machines;
};

static bool has_groups(const struct joining *j) {
  return j->transport->has_groups && !j->transport->open;
}

/* A rank that fails leaves its neighbours waiting, and one that gives up waiting is lost to its
 * own. So the failure that comes earliest in this chain is the cause of the others. */
static int place_in_chain(rondo_status status) {
  switch (status) {
  default: return 0;
  case RONDO_TIMEOUT: return 1;
  case RONDO_PEER_FAILED: return 2;
  case RONDO_OK: return 3;
  }
}

static void close_links(rondo_comm *comm) {
  node_external_transport(comm->node)->failed = true;
  engine_free(&comm->client.engine);
  comm->client.engine = (struct engine){0};
}

static rondo_status name_difference(const struct verdict *verdicts, int rank) {
  const char *first = verdicts[0].cause, *other = verdicts[rank].cause;
  if (strcmp(first, other) == 0)
    return FAIL(RONDO_MISMATCH, "ranks 0 and %d read different clusters or settings", rank);
  return summaries_name_difference(0, first, rank, other);
}

static rondo_status agree(struct joining *j, rondo_status status) {
  j->own.status = status;
  snprintf(j->own.cause, sizeof j->own.cause, "%s",
           status == RONDO_OK ? j->summary.text : rondo_last_error());
  memcpy(j->own.digest, j->summary.digest, sizeof j->own.digest);
  if (status != RONDO_OK)
    close_links(j->comm); /* or neighbours that wait on them would never come */
  TRY(j->transport->allgather(j->transport->context, &j->own, j->verdicts, sizeof j->own));

  const struct verdict *first = j->verdicts;
  for (const struct verdict *v = j->verdicts; v < j->verdicts + j->options.ranks; v++)
    if (place_in_chain(v->status) < place_in_chain(first->status))
      first = v;
  if (first->status != RONDO_OK)
    return FAIL(first->status, "rank %d: %s", (int)(first - j->verdicts), first->cause);
  for (int rank = 0; rank < j->options.ranks; rank++)
    if (memcmp(j->verdicts[rank].digest, j->verdicts[0].digest, sizeof j->own.digest) != 0)
      return name_difference(j->verdicts, rank);
  return status;
}

/* A host is a run of ranks that share a loopback device. */
static rondo_status spread_over_hosts(struct joining *j, rondo_topology **t) {
  int ranks = j->options.ranks, hosts = 0, *first_rank = POOL_NEW(&j->pool, int, ranks + 1);
  TRY(pool_status(&j->pool));
  for (int rank = 0; rank < ranks; rank++)
    if (rank == 0 || !interfaces_are_same(&j->machines[rank - 1], &j->machines[rank]))
      first_rank[hosts++] = rank;
  first_rank[hosts] = ranks;
  if ((*t)->nodes != hosts)
    return FAIL(RONDO_INVALID, "%s has %d nodes, but there are %d ranks on %d hosts", (*t)->name,
                (*t)->nodes, ranks, hosts);
  return topology_expand(t, first_rank);
}

static rondo_status look_around(struct joining *j, struct interfaces *here) {
  if (sodium_init() < 0)
    return FAIL(RONDO_SYSTEM_ERROR, "libsodium cannot start");
  j->summary = summary_of(summary_build_line());
  return interfaces_list(here);
}

static rondo_status reserve_any_port(struct joining *j) {
  j->port_holder = tcp_reserve();
  if (j->port_holder < 0)
    return FAIL(RONDO_SYSTEM_ERROR, "cannot find a free port: %m");
  j->own.port = tcp_local_port(j->port_holder);
  return RONDO_OK;
}

/* The claim is on a name. To bind the port itself would fail while old connections linger on it. */
static bool try_port(struct joining *j, int port) {
  char name[32];
  snprintf(name, sizeof name, "rondo-port-%d", port);
  j->own.port = port;
  j->port_holder = named_listen(name);
  return j->port_holder >= 0;
}

/* Communicators that start at once on one machine each have a rank 0. Whoever comes second takes
 * the lowest port that is free, and so stays in the range that a firewall has open for the job. */
static rondo_status claim_port(struct joining *j, int base_port) {
  if (try_port(j, base_port + j->options.rank))
    return RONDO_OK;
  for (int port = base_port; errno == EADDRINUSE && port <= UINT16_MAX; port++)
    if (try_port(j, port))
      return RONDO_OK;
  return FAIL(RONDO_SYSTEM_ERROR, "cannot claim a port from %d on (RONDO_PORT): %m", base_port);
}

static rondo_status prepare(struct joining *j, const rondo_topology *given) {
  rondo_options *o = &j->options;
  rondo_topology **t = &j->comm->job->topology;
  if (given) {
    TRY(rondo_topology_subset(given, NULL, given->nodes, t));
    o->topology = given->name;
    o->cluster = NULL;
  } else {
    TRY(job_load_topology(o, o->ranks, t));
  }
  if ((*t)->nodes != o->ranks)
    TRY(spread_over_hosts(j, t));
  crypto_auth_keygen(j->own.key.bytes);
  if (j->transport->open)
    return RONDO_OK;
  int base_port = o->port ? o->port : ((*t)->hosts ? (*t)->hosts : *t)->base_port;
  if (base_port)
    return claim_port(j, base_port);
  return reserve_any_port(j);
}

/* External links need no addresses, but the default figures depend on whether all are loopback. */
static rondo_status find_addresses(struct joining *j, rondo_topology *t) {
  t->addresses = POOL_NEW(&t->pool, const char *, 2 * t->cables);
  t->rates = t->rates ? t->rates : POOL_NEW(&t->pool, double, t->cables);
  t->is_shared = POOL_NEW(&t->pool, bool, t->cables);
  TRY(pool_status(&t->pool));
  for (int arc = 0; arc < 2 * t->cables; arc += 2) {
    if (t->hosts && t->hosts->addresses && arc < 2 * t->hosts->cables) {
      memcpy(&t->addresses[arc], &t->hosts->addresses[arc], 2 * sizeof *t->addresses);
      t->rates[arc_cable(arc)] = rondo_cable_rate(t->hosts, arc_cable(arc));
      t->is_shared[arc_cable(arc)] = t->hosts->is_shared && t->hosts->is_shared[arc_cable(arc)];
      continue;
    }
    t->is_shared[arc_cable(arc)] = true;
    struct address_text pair[2] = {{"one host"}, {"another"}};
    if (!interfaces_pair(j->machines, t->nodes, &t->tails[arc], pair) && !j->transport->open)
      return FAIL(RONDO_INVALID, "ranks %d and %d have no addresses to reach each other by",
                  arc_tail(t, arc), arc_head(t, arc));
    for (int end = 0; end < 2; end++)
      t->addresses[arc + end] = pool_printf(&t->pool, "%s", pair[end].text);
  }
  return pool_status(&t->pool);
}

static rondo_status read_job(struct joining *j) {
  struct job *job = j->comm->job;
  if (!job->topology->addresses)
    TRY(find_addresses(j, job->topology));
  const struct key *key = &j->verdicts[0].key;
  char secret[2 * sizeof *key + 1];
  rondo_options o = j->options;
  o.secret = sodium_bin2hex(secret, sizeof secret, key->bytes, sizeof *key);
  o.hostfile = o.secret_file = NULL;
  o.job = NULL; /* the host says who belongs, and may have joined ranks of several launches */
  o.transport = j->transport->open ? NULL : o.transport;
  o.connect_timeout = o.connect_timeout != 0 ? o.connect_timeout : CONNECT_TIMEOUT;
  TRY(job_read(&o, job));
  int *ports = POOL_NEW(&job->pool, int, o.ranks);
  TRY(pool_status(&job->pool));
  for (int rank = 0; rank < o.ranks; rank++)
    ports[rank] = j->verdicts[rank].port;
  job->connect_plan.tcp_ports = ports;
  j->summary = job->connect_plan.summary;
  job->failure_timeout = has_groups(j) ? ALMOST_FOR_EVER : 0;
  return comm_equip_job(j->comm, has_groups(j));
}

static rondo_status open_external_links(rondo_comm *comm) {
  struct port *ports = comm->client.engine.ports;
  for (int index = 0; index < comm->client.engine.port_count; index++) {
    int ordinal = 0;
    for (int other = 0; other < comm->client.engine.port_count; other++)
      ordinal += ports[other].peer == ports[index].peer && ports[other].cable < ports[index].cable;
    TRY(external_link_open(node_external_transport(comm->node), ports[index].peer, ordinal,
                           &ports[index].link));
    link_describe(ports[index].link, ports[index].cable, ports[index].peer);
  }
  return RONDO_OK;
}

/* Without room for the verdicts, a rank can only say so in a byte. */
static rondo_status make_room(struct joining *j) {
  int ranks = j->options.ranks;
  j->verdicts = POOL_NEW(&j->pool, struct verdict, ranks);
  j->machines = POOL_NEW(&j->pool, struct interfaces, ranks);
  bool lacks = j->pool.failed || !j->comm, all[JOB_MAX_RANKS];
  TRY(j->transport->allgather(j->transport->context, &lacks, all, sizeof lacks));
  return lacks || memchr(all, true, ranks) ? FAIL_NO_MEMORY() : RONDO_OK;
}

/* A guest cannot recover, so here a failure that rondo_init would put off counts at once. */
static rondo_status greet(struct joining *j) {
  TRY(comm_start(j->comm, &j->options));
  return monitor_check(node_monitor(j->comm->node));
}

static rondo_status join(struct joining *j, const rondo_topology *topology) {
  const rondo_transport *t = j->transport;
  int ranks = j->options.ranks;
  int lacking = !t->open + !t->send + !t->receive + !t->ready + !t->close;
  if (!t->allgather || (lacking != 0 && lacking != 5))
    return FAIL(RONDO_INVALID, "a transport needs an allgather, and all link functions or none");
  if (ranks < 1 || ranks > JOB_MAX_RANKS)
    return FAIL(RONDO_INVALID, "a job has 1 to %d ranks, not %d", JOB_MAX_RANKS, ranks);
  TRY(make_room(j));
  struct interfaces here;
  TRY(agree(j, look_around(j, &here)));
  TRY(t->allgather(t->context, &here, j->machines, sizeof here));
  TRY(agree(j, prepare(j, topology)));
  TRY(agree(j, read_job(j)));
  TRY(agree(j, t->open ? open_external_links(j->comm)
                       : node_connect(j->comm->node, &j->comm->client.engine)));
  if (has_groups(j))
    TRY(agree(j, node_start_threads(j->comm->node, false)));
  return agree(j, greet(j));
}

rondo_status rondo_init_over(const rondo_transport *transport, const rondo_topology *topology,
                             const rondo_options *options, rondo_comm **comm) {
  DEFAULT_FLOAT_MODE();
  rondo_transport external;
  TRY(sized_read(&external, sizeof external, transport, "rondo_transport"));
  struct joining j = {.transport = &external, .port_holder = -1};
  if (comm_new(&j.comm) == RONDO_OK)
    node_external_transport(j.comm->node)->transport = external;
  rondo_status status =
      comm ? sized_read(&j.options, sizeof j.options, options, "rondo_options")
           : FAIL(RONDO_INVALID, "the pointer that receives the communicator is NULL");
  if (status == RONDO_OK)
    status = join(&j, topology);
  descriptor_close(&j.port_holder);
  pool_free(&j.pool);
  if (status != RONDO_OK && j.comm) {
    close_links(j.comm);
    comm_destroy(j.comm);
  } else if (status != RONDO_OK && external.release) {
    external.release(external.context);
  }
  if (comm)
    *comm = status == RONDO_OK ? j.comm : NULL;
  return status;
}

void rondo_detach(rondo_comm *comm) {
  if (comm)
    comm_destroy(comm);
}

void rondo_abandon(rondo_comm *comm) {
  if (comm)
    node_set_failure_returned(comm->node, true);
  rondo_detach(comm);
}

rondo_status rondo_set_error(rondo_status status, const char *cause) {
  return FAIL(status, "%s", cause ? cause : "");
}
