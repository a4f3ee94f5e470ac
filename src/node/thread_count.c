/* The count is each rank's own affair, and changes no result. So unlike a plan, it may rest on what
 * only this machine knows. */
#include "node/thread_count.h"

#include "base/util.h"
#include "node/monitor_state.h"
#include "node/state.h"
#include "os/cores.h"
#include "os/ports.h"

#include <math.h>

#define GBIT (1e9 / 8)

/* What one thread moves and adds each way, with some room to spare. See docs/reference/settings.md.
 */
static const double thread_rates[] = {
    [USED_BY_TCP] = 12.5 * GBIT, [USED_BY_ENCRYPTED_TCP] = 3 * GBIT, [USED_BY_RDMA] = 50 * GBIT};

/* The other cores are for the kernel's side of the traffic, and for the program. */
enum { CORES_A_THREAD = 2, MOST_BY_DEFAULT = 16 };

int threads_for_cables(const struct cable_load *cables, int count, double limit, int cores) {
  double rate = 0, threads = 0;
  for (int i = 0; i < count; i++) {
    rate += cables[i].rate;
    threads += cables[i].rate / thread_rates[cables[i].use];
  }
  if (rate > limit)
    threads *= limit / rate;
  int most = MIN(cores / CORES_A_THREAD, MOST_BY_DEFAULT);
  return (int)MAX(MIN(ceil(threads), most), 1);
}

/* Gives as much of `bits` a second as the link has left. */
static uint64_t take_from_pcie_link(port_list *survey, struct pcie_link link, uint64_t bits) {
  uint32_t taken = (uint32_t)MIN(bits / 1000000, link.megabits);
  for (struct port_facts *p = survey->items; p < survey->items + survey->count; p++)
    if (p->pcie.id == link.id)
      p->pcie.megabits -= taken;
  return taken * UINT64_C(1000000);
}

/* Behind a switch, many cables are one port. So each port gives its rate only once. */
static double take_rate(port_list *survey, struct device device) {
  for (struct port_facts *p = survey->items; p && p < survey->items + survey->count; p++)
    if (device_equals(p->device, device)) {
      uint64_t bits = p->bits_per_second;
      p->bits_per_second = 0;
      return (double)(p->pcie.id ? take_from_pcie_link(survey, p->pcie, bits) : bits) / 8;
    }
  return 0;
}

/* A guest without groups has only the job's client, whose ports never change. */
static const struct link *any_socket_link(const struct node *node, int port) {
  return node->has_relay ? node->monitor->sockets[port].link
                         : node->job_client->engine.ports[port].link;
}

/* With the monitor's lock. */
static struct cable_load load_of(const struct node *node, int port, port_list *survey) {
  const struct job *job = &node->job;
  const struct cable_plan *cable = &job->connect_plan.cables[port];
  const struct link *tcp = any_socket_link(node, port);
  struct cable_load load = {.use = job->connect_plan.rdma ? USED_BY_RDMA : USED_BY_TCP};
  if (!tcp || cable->shares_memory)
    return load;
  if (tcp->is_encrypted)
    load.use = USED_BY_ENCRYPTED_TCP;
  bool is_stated = job->rates_are_stated || rondo_cable_rate(job->topology, cable->number) > 0;
  double stated = is_stated ? arc_rate(&job->network, 2 * cable->number) : 0;
  double of_port = take_rate(survey, tcp_device(tcp->fd));
  load.rate = MAX(stated, of_port); /* a profile may hold what too few threads have measured */
  return load;
}

int node_count_threads(struct node *node, const int *ports, int count) {
  const struct job *job = &node->job;
  if (job->threads > 0)
    return job->threads;
  int cores = cores_available(job->ranks_on_host);
  SCOPED_POOL(pool);
  struct cable_load *cables = POOL_NEW(&pool, struct cable_load, count);
  port_list survey = {0};
  if (!cables || cores < 2 * CORES_A_THREAD)
    return 1;
  if (!job->is_on_one_host)
    ports_list(&pool, &survey);
  monitor_lock(node->monitor);
  for (int i = 0; i < count; i++)
    cables[i] = load_of(node, ports[i], &survey);
  monitor_unlock(node->monitor);
  double rate = network_node_rate(&job->network, job->rank);
  bool is_limited = rate < network_cables_rate(&job->network, job->rank);
  return threads_for_cables(cables, count, is_limited ? rate : INFINITY, cores);
}
