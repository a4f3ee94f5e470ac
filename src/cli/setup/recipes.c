#include "recipes.h"

#include "assignment.h"
#include "entries.h"
#include "shell.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Where only root may read sshd's settings, this is the usual port. */
static struct texts find_ssh_ports(void) {
  const char *listed = shell_run("cat /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf "
                                 "2>/dev/null | sed -nE 's/^\\s*port[ \\t=]+([0-9]+).*/\\1/Ip'")
                           .output;
  return text_split(*listed ? listed : "22", "\n");
}

/* Those of all the machines, so that a cable may move to any port that is set up. */
static struct texts list_hardware(const json_t *assignment) {
  struct texts all = {0};
  size_t m, i;
  const json_t *machine, *address;
  json_array_foreach(json_object_get(assignment, "machines"), m, machine) {
    json_array_foreach(json_object_get(machine, "hardware"), i, address) {
      texts_add_once(&all, json_string_value(address));
    }
  }
  return all;
}

static struct routing routing_of(const json_t *assignment) {
  struct routing r = {.address = inventory_text(assignment, "address"),
                      .publishes_ports = shell_has("dockerd") || shell_has("podman"),
                      .hardware = list_hardware(assignment),
                      .ssh_ports = find_ssh_ports()};
  subnet_parse(inventory_text(assignment, "subnet"), &r.subnet);
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(assignment, "ports"), p, port) {
    texts_add(&r.ports, inventory_text(port, "name"));
    if (!inventory_is_set(port, "gives_way_out"))
      texts_add(&r.closed_ports, inventory_text(port, "name"));
  }
  return r;
}

static void add_sysctls(step_list *steps, const char *name, const char *why,
                        const struct texts *settings) {
  if (settings->count == 0)
    return;
  struct change_step *s = step_add(steps, text_format("2-%s", name), why);
  step_write_file(s, text_format("/etc/sysctl.d/99-rondo-%s.conf", name), 0644,
                  text_format("%s\n", texts_join(settings, "\n")));
  for (const char **setting = settings->items; *setting; setting++) {
    step_run_quietly(s, text_format("set_sysctl %s", *setting));
    const char *value = shell_read(text_format("/proc/sys/%s", text_before(*setting, '=')));
    s->is_damaged |= value && *value != strchr(*setting, '=')[1];
  }
}

static void add_port_settings(step_list *steps, const json_t *assignment) {
  struct texts arp = {0}, forwarding = {0}, twins = {0};
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(assignment, "ports"), p, port) {
    const char *name = inventory_text(port, "name");
    recipes_add_port(steps, assignment, port);
    routing_add_sysctls(&forwarding, name);
    if (!inventory_is_set(port, "is_twin"))
      continue;
    texts_add(&twins, name);
    texts_add(&arp, text_format("net/ipv4/conf/%s/arp_ignore=1", name));
    texts_add(&arp, text_format("net/ipv4/conf/%s/arp_announce=2", name));
  }
  add_sysctls(steps, "arp",
              text_format("Twins (%s) answer ARP for their own addresses only, or else one of a "
                          "socket's two interfaces would carry everything",
                          texts_join(&twins, ", ")),
              &arp);
  add_sysctls(steps, "forwarding",
              "The cables pass packets on, for machines that are no neighbours", &forwarding);
}

/* Docker has the kernel drop whatever else is forwarded. */
static const char *allow_past_docker(struct change_step *s, const struct routing *r) {
  if (!shell_has("dockerd"))
    return "";
  const char *range = subnet_text(r->subnet);
  const char *rule = text_format("FORWARD -s %s -d %s -j ACCEPT", range, range);
  step_on_undo(s, text_format("iptables -w -D %s", rule));
  return text_format("iptables -w -C %s 2>/dev/null || iptables -w -I %s\n", rule, rule);
}

/* The filter comes before the firewalls' steps, and at boot before the ports. It is a step of its
 * own so that a new machine or adapter leaves the others' routes alone. Firewalls and their owners
 * flush all tables now and then, so a service loads it again. */
static void add_filter(step_list *steps, const struct routing *r) {
  struct change_step *s = step_add(
      steps, "2-filter",
      text_format("A filter keeps %s to the cables. On Ethernet cables, any sender but the "
                  "machines' %zu ports gets only ping and ssh",
                  subnet_text(r->subnet), r->hardware.count));
  step_on_undo(s, "rmdir " ROUTING_FOLDER " 2>/dev/null");
  step_on_undo(s, "nft 'table inet rondo; delete table inet rondo'");
  step_write_file(s, ROUTING_FOLDER "/filter.nft", 0644, routing_filter(r));
  step_write_file(s, ROUTING_FOLDER "/keep-filter.sh", 0644,
                  "{ echo; nft monitor destroy tables; } | while read -r _; do\n"
                  "  nft list table inet rondo >/dev/null 2>&1 || nft -f " ROUTING_FOLDER
                  "/filter.nft\n"
                  "done\n");
  step_start_service(s, "rondo-filter",
                     "[Unit]\n"
                     "Description=The filter that keeps other networks apart from the cables\n"
                     "DefaultDependencies=no\n"
                     "After=local-fs.target nftables.service\n"
                     "Wants=network-pre.target\n"
                     "Before=network-pre.target\n\n"
                     "[Service]\n"
                     "ExecStartPre=nft -f " ROUTING_FOLDER "/filter.nft\n"
                     "ExecStart=sh " ROUTING_FOLDER "/keep-filter.sh\n"
                     "Restart=always\n"
                     "RestartSec=1\n");
}

/* The device outlasts a restart of the service, and so do the connections at its address. */
static void add_routes(step_list *steps, const struct routing *r) {
  struct change_step *s = step_add(
      steps, "4-routes",
      text_format(ROUTING_DEVICE " gets %s, and babeld routes %s over the cables, and only there",
                  r->address, subnet_text(r->subnet)));
  step_on_undo(s, "ip link del " ROUTING_DEVICE " 2>/dev/null");
  step_write_file(s, ROUTING_FOLDER "/babeld.conf", 0644, routing_babeld_settings(r));
  step_write_file(s, ROUTING_FOLDER "/address.sh", 0644,
                  text_format("nft -f " ROUTING_FOLDER "/filter.nft\n%s%s", allow_past_docker(s, r),
                              routing_device_commands(r)));
  s->is_damaged |= !shell_succeeds("ip link show " ROUTING_DEVICE);
  if (shell_unit_is_active("systemd-networkd")) /* which would remove babeld's */
    step_write_file(s, "/etc/systemd/networkd.conf.d/rondo.conf", 0644,
                    "[Network]\nManageForeignRoutes=no\n");
  step_start_service(s, "rondo-routes",
                     "[Unit]\n"
                     "Description=Routes over the cables\n"
                     "After=network.target nftables.service\n\n"
                     "[Service]\n"
                     "ExecStartPre=sh -e " ROUTING_FOLDER "/address.sh\n"
                     "ExecStart=babeld -c " ROUTING_FOLDER
                     "/babeld.conf -I '' -S /run/rondo-babeld.state\n"
                     "Restart=always\n"
                     "RestartSec=2\n"
                     "ProtectSystem=full\n"
                     "ProtectHome=yes\n");
}

static void add_names(step_list *steps, const json_t *assignment) {
  const char *lines = "";
  size_t i;
  const json_t *machine;
  json_array_foreach(json_object_get(assignment, "machines"), i, machine) {
    lines = text_format("%s%s %s\n", lines, inventory_text(machine, "address"),
                        inventory_text(machine, "name"));
  }
  step_add_block(step_add(steps, "5-names", "Programs find every machine by its name"),
                 "/etc/hosts", lines);
}

static void add_locked_memory(step_list *steps) {
  static const char name[] = "6-locked-memory";
  const struct passwd *account = getpwuid(getuid());
  const char *user = getenv("SUDO_USER") ? getenv("SUDO_USER") : account ? account->pw_name : NULL;
  struct rlimit limit = {0};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  bool is_stored = shell_read(text_format(SETUP_STATE "/steps/%s", name));
  if (!shell_succeeds("ls /sys/class/infiniband/*") || !text_is_plain(user) ||
      (limit.rlim_cur == RLIM_INFINITY && !is_stored))
    return;
  struct change_step *s = step_add(
      steps, name, text_format("From the next login, %s may lock the memory that RDMA uses", user));
  step_write_file(s, "/etc/security/limits.d/99-rondo.conf", 0644,
                  text_format("%s - memlock unlimited\n", user));
}

static void add_record(step_list *steps, const json_t *assignment) {
  char *text = json_dumps(assignment, JSON_INDENT(2) | JSON_SORT_KEYS);
  step_write_file(step_add(steps, "7-record", "A later set-up keeps this address and this name"),
                  ASSIGNMENT_FILE, 0644, text_format("%s\n", text));
  free(text);
}

step_list recipes_for(const json_t *assignment) {
  step_list steps = {0};
  struct routing r = routing_of(assignment);
  add_filter(&steps, &r);
  add_port_settings(&steps, assignment);
  recipes_add_firewalls(&steps, assignment, &r);
  add_routes(&steps, &r);
  add_names(&steps, assignment);
  add_locked_memory(&steps);
  add_record(&steps, assignment);
  return steps;
}
