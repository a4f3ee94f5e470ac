/* Connects a node's cables, before any thread but the monitor's runs. */
#include "base/util.h"
#include "join/connect/connect_all.h"
#include "node/siblings.h"
#include "node/state.h"

struct connecting {
  struct node *node;
  struct engine *engine;
};

static void on_failed(void *context, rondo_status status) {
  monitor_fail(((struct connecting *)context)->node->monitor, status);
}

static void on_connected(void *context, const struct attempt *a) {
  struct connecting *c = context;
  struct node *node = c->node;
  int port = a->dial.port;
  if (a->dial.channel == CHANNEL_DATA) {
    monitor_watch_socket(node->monitor, port, a->socket);
    link_describe(a->link, c->engine->ports[port].cable, c->engine->ports[port].peer);
    c->engine->ports[port].link = a->link;
  } else if (a->dial.channel == CHANNEL_RELAY && node->has_relay) {
    monitor_watch_socket(node->monitor, port, a->socket);
    node->relay.io.ports[port].link = a->link;
  } else if (a->dial.channel == CHANNEL_CONTROL && node->job.failure_timeout > 0) {
    monitor_attach(node->monitor, port, a->link);
  } else {
    link_close(&(struct link *){a->link});
  }
}

static double before_sleep(void *context, double seconds) {
  struct node *node = ((struct connecting *)context)->node;
  if (siblings_advance(node, NULL))
    seconds = MIN(seconds, BLIND_NAP_SECONDS);
  return external_transport_progress(&node->external, seconds);
}

rondo_status node_connect(struct node *node, struct engine *engine) {
  struct connect_caller caller = {&(struct connecting){node, engine},
                                  on_connected,
                                  on_failed,
                                  monitor_failure_bell(node->monitor),
                                  1U << CHANNEL_DATA | (node->has_relay ? 1U << CHANNEL_RELAY : 0),
                                  .before_sleep = before_sleep};
  if (node->job.connect_plan.cable_count > 0)
    connect_all(&node->job.connect_plan, &caller);
  TRY(monitor_check(node->monitor));
  rondo_status status =
      node->has_relay ? monitor_open_connector(node->monitor, &node->job) : RONDO_OK;
  return status == RONDO_OK ? RONDO_OK : monitor_fail(node->monitor, status);
}
