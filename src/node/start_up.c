/* Connects a node's cables, before any thread but the monitor's runs. */
#include "base/util.h"
#include "join/connect/upgrade.h"
#include "link/tcp.h"
#include "node/node.h"
#include "node/progress.h"

struct connecting {
  struct node *node;
  struct engine *engine;
};

static void on_failed(void *context, rondo_status status) {
  monitor_fail(((struct connecting *)context)->node->monitor, status);
}

static void on_connected(void *context, int port, enum channel channel, struct link *link) {
  struct connecting *c = context;
  struct node *node = c->node;
  if (channel == CHANNEL_DATA) {
    monitor_watch_socket(node->monitor, port, link->fd);
    c->engine->ports[port].link = link;
  } else if (channel == CHANNEL_RELAY && node->has_relay) {
    tcp_limit_unsent(link->fd, RELAY_UNSENT_BYTES);
    monitor_watch_socket(node->monitor, port, link->fd);
    node->relay_io.ports[port].link = link;
  } else if (channel == CHANNEL_CONTROL && node->job.failure_timeout > 0) {
    monitor_attach(node->monitor, port, link);
  } else {
    link_close(&link);
  }
}

static double before_sleep(void *context, double seconds) {
  const struct node *node = ((struct connecting *)context)->node;
  return siblings_advance(node) ? MIN(seconds, BLIND_NAP_SECONDS) : seconds;
}

static struct wiring_client client_of(struct connecting *c) {
  return (struct wiring_client){c,
                                on_connected,
                                on_failed,
                                monitor_failure_bell(c->node->monitor),
                                .lender = &c->node->lender,
                                .before_sleep = before_sleep};
}

static struct link **link_of(const struct connecting *c, enum channel channel, int port) {
  return channel == CHANNEL_DATA ? &c->engine->ports[port].link
                                 : &c->node->relay_io.ports[port].link;
}

static rondo_status upgrade_channel(struct connecting *c, enum channel channel) {
  SCOPED_POOL(pool);
  struct wiring_client client = client_of(c);
  int ports = c->engine->port_count;
  struct link **links = POOL_NEW(&pool, struct link *, ports);
  TRY(pool_status(&pool));
  for (int port = 0; port < ports; port++)
    links[port] = *link_of(c, channel, port);
  rondo_status status = upgrade_all(&c->node->job.wiring, channel, links, &client);
  for (int port = 0; port < ports; port++)
    *link_of(c, channel, port) = links[port];
  return status;
}

rondo_status node_connect(struct node *node, struct engine *engine) {
  struct connecting connecting = {node, engine};
  struct wiring_client client = client_of(&connecting);
  if (node->job.wiring.wire_count > 0)
    wiring_connect(&node->job.wiring, &client);
  TRY(monitor_check(node->monitor));
  rondo_status status = upgrade_channel(&connecting, CHANNEL_DATA);
  if (status == RONDO_OK && node->has_relay)
    status = upgrade_channel(&connecting, CHANNEL_RELAY);
  if (status != RONDO_OK)
    return monitor_fail(node->monitor, status);
  for (int port = 0; port < engine->port_count; port++)
    link_describe(engine->ports[port].link, engine->ports[port].cable, engine->ports[port].peer);
  return RONDO_OK;
}
