/* A cable's port gets a lasting link-local address and its MTU from whatever manages it.
 *
 * The owner's own settings for it, such as IPv4 addresses, stay in force, and their files are never
 * edited. netplan merges our file with them. NetworkManager and systemd-networkd use one file for a
 * port, so ours is a copy of theirs that takes precedence, and in which later lines win. */
#include "base/random.h"
#include "entries.h"
#include "recipes.h"
#include "shell.h"

#include <string.h>

#define NETPLAN "netplan"
#define NETWORKD "systemd-networkd"

/* ---- Which manager ---- */

static const char *profile_value(const char *uuid, const char *property) {
  return shell_run("nmcli -g %s connection show %s", property, text_quote(uuid)).output;
}

/* A profile that waits for DHCP in vain is what takes the link-local address away, so it is no
 * base. One with fixed addresses is, even while its port has no carrier. */
static const char *find_profile(const char *port, bool is_leased) {
  struct texts rows = text_split(shell_run("nmcli -g UUID,DEVICE connection show").output, "\n");
  const char *found = "";
  for (size_t i = 0; i < rows.count; i++) {
    const char *uuid = text_before(rows.items[i], ':');
    const char *method = profile_value(uuid, "ipv4.method");
    bool has_addresses = !strcmp(method, "manual") || !strcmp(method, "shared") ||
                         !strcmp(method, "link-local") || *profile_value(uuid, "ipv6.addresses");
    if (!strcmp(rows.items[i], text_format("%s:%s", uuid, port)) && (has_addresses || is_leased))
      return uuid;
    if (has_addresses &&
        !strcmp(profile_value(uuid, "connection.interface-name,connection.autoconnect"),
                text_format("%s\nyes", port)))
      found = uuid;
  }
  return found;
}

static bool is_network_managers(const char *port) {
  struct shell_result state = shell_run("nmcli -g GENERAL.STATE device show %s", port);
  return state.is_ok && !strstr(state.output, "unmanaged");
}

static const char *find_network_file(const char *port) {
  return shell_run("networkctl status --no-pager --full --lines 0 %s 2>/dev/null |"
                   " sed -n 's|^ *Network File: /|/|p'",
                   port)
      .output;
}

/* netplan can add only to a definition that is the port's alone, which its name shows. */
static bool is_netplans(const char *port, const char *file) {
  if (*file)
    return !strcmp(file, text_format("/run/systemd/network/10-netplan-%s.network", port));
  return shell_succeeds("command -v netplan && ls /etc/netplan/*.yaml");
}

/* Addresses that the owner has added by hand would go with the old profile, so ours takes them in.
 */
static json_t *describe_profile(const char *port, const struct texts *ipv4, bool is_leased) {
  const char *base = find_profile(port, is_leased);
  const char *method = *base ? profile_value(base, "ipv4.method") : "";
  bool is_automatic =
      *base && (is_leased || !strcmp(method, "shared") || !strcmp(method, "link-local"));
  const char *listed = *base ? profile_value(base, "ipv4.addresses") : "";
  struct texts stated = text_split(listed, ", "), by_hand = {0};
  for (size_t i = 0; !is_automatic && i < ipv4->count; i++)
    if (!texts_has(&stated, ipv4->items[i]))
      texts_add(&by_hand, ipv4->items[i]);
  return json_pack(
      "{s:s,s:s,s:b,s:b,s:b,s:b,s:o}", "manager", NETWORK_MANAGER, "base", base, "keeps_ipv4",
      is_automatic || stated.count + by_hand.count > 0, "keeps_ipv4_method", is_automatic,
      "keeps_ipv6", *base && *profile_value(base, "ipv6.addresses"), "keeps_zone",
      *base && *profile_value(base, "connection.zone"), "by_hand", texts_json(&by_hand));
}

/* An address that no file gives will be gone after a reboot. */
static bool gives_ipv4(const char *file) {
  return *file && shell_succeeds("grep -E '^(Address=[0-9.]+/|DHCP=(yes|true|ipv4)|"
                                 "LinkLocalAddressing=(yes|ipv4))' %s",
                                 text_quote(file));
}

void recipes_find_manager(json_t *port, const struct texts *ipv4, bool is_leased) {
  const char *name = inventory_text(port, "name"), *manager = "", *base = "";
  if (is_network_managers(name)) {
    json_object_update_new(port, describe_profile(name, ipv4, is_leased));
    return;
  }
  if (shell_unit_is_active(NETWORKD)) {
    base = find_network_file(name);
    manager = is_netplans(name, base) ? NETPLAN : NETWORKD;
  }
  json_object_update_new(port, json_pack("{s:s,s:s,s:b}", "manager", manager, "base", base,
                                         "keeps_ipv4", ipv4->count > 0 && gives_ipv4(base)));
}

/* ---- The steps ---- */

struct port_recipe {
  struct change_step *step;
  const json_t *settings;
  const char *port, *base;
  const char *address; /* the machine's, if the port has no IPv4 address of its own; or NULL */
  int mtu;
  bool has_ipv4_link_local;
};

static const char *with_address(const struct port_recipe *p, const char *before,
                                const char *after) {
  return p->address ? text_format("%s%s/32%s", before, p->address, after) : "";
}

static const char *profile_uuid(const char *port) {
  uint64_t hash = 0;
  for (; *port; port++)
    hash = fingerprint(hash, (uint8_t)*port);
  return text_format("726f6e64-6f00-4000-8000-%012llx", (unsigned long long)(hash >> 16));
}

/* From version 1.54 on, a profile also decides whether its port forwards. The other machines know
 * the port by its hardware address, which NetworkManager's defaults might make up anew. */
static const char *profile_text(const struct port_recipe *p, const struct texts *by_hand) {
  enum { FIRST_ADDRESS = 100 }; /* past those of the base */
  const char *ipv4 = inventory_is_set(p->settings, "keeps_ipv4_method") ? "" : "method=manual\n";
  for (size_t i = 0; i < by_hand->count; i++)
    ipv4 = text_format("%saddress%zu=%s\n", ipv4, FIRST_ADDRESS + i, by_hand->items[i]);
  return text_format("[connection]\nid=rondo-%s\nuuid=%s\n%sinterface-name=%s\npermissions=\n"
                     "autoconnect=true\nautoconnect-priority=999\nautoconnect-retries=0\n%s"
                     "[ethernet]\nmtu=%d\n%s"
                     "[ipv4]\n%s%sforwarding=1\n"
                     "[ipv6]\nmethod=%s\naddr-gen-mode=eui64\n",
                     p->port, profile_uuid(p->port), *p->base ? "" : "type=ethernet\n", p->port,
                     inventory_is_set(p->settings, "keeps_zone") ? "" : "zone=rondo\n", p->mtu,
                     *p->base ? "" : "cloned-mac-address=preserve\n", ipv4,
                     with_address(p, "address1=", "\n"),
                     inventory_is_set(p->settings, "keeps_ipv6") ? "manual" : "link-local");
}

/* The file is written, and not made by nmcli, since Ubuntu's NetworkManager would then rewrite
 * netplan's files. */
static void for_network_manager(const struct port_recipe *p) {
  const char *path =
      text_format("/etc/NetworkManager/system-connections/rondo-%s.nmconnection", p->port);
  struct texts by_hand = {0};
  for (size_t i = 0; i < json_array_size(json_object_get(p->settings, "by_hand")); i++)
    texts_add(&by_hand,
              json_string_value(json_array_get(json_object_get(p->settings, "by_hand"), i)));
  const char *profile = profile_text(p, &by_hand);
  const char *load = text_format("nmcli connection load %s", path);
  step_run_quietly(p->step,
                   text_format("remember_profile %s %s", p->port, texts_join(&by_hand, " ")));
  step_on_undo(p->step, load); /* which forgets a file that has gone */
  if (*p->base)
    step_write_output(
        p->step, path, 0600,
        text_format("print_profile %s && printf %%s %s", text_quote(p->base), text_quote(profile)));
  else
    step_write_file(p->step, path, 0600, profile);
  step_run(p->step, load);
  step_run_quietly(p->step, text_format("switch_to_profile rondo-%s", p->port));
}

/* systemd-networkd reads the file at its next start. A reload would also reconfigure each port
 * whose file netplan has written again, and the LAN's would lose its lease. */
static void bring_up_now(const struct port_recipe *p) {
  step_run_quietly(p->step,
                   text_format("bring_up %s %d%s", p->port, p->mtu, with_address(p, " ", "")));
}

static void for_netplan(const struct port_recipe *p) {
  step_on_undo(p->step, "netplan generate");
  step_write_file(p->step, text_format("/etc/netplan/99-rondo-%s.yaml", p->port), 0600,
                  text_format("network:\n"
                              "  version: 2\n"
                              "  ethernets:\n"
                              "    \"%s\":\n"
                              "      renderer: networkd\n"
                              "      link-local: [%sipv6]\n"
                              "      mtu: %d\n"
                              "      optional: true\n%s",
                              p->port, p->has_ipv4_link_local ? "ipv4, " : "", p->mtu,
                              with_address(p, "      addresses: [", "]\n")));
  step_run(p->step, "netplan generate");
  bring_up_now(p);
}

/* An empty value clears the list that the base began. */
static void for_networkd(const struct port_recipe *p) {
  const char *base = "";
  if (*p->base)
    base = shell_run("awk 1 %s /etc/systemd/network/%s.d/*.conf 2>/dev/null", text_quote(p->base),
                     text_quote(strrchr(p->base, '/') + 1))
               .output;
  const char *path = text_format("/etc/systemd/network/00-rondo-%s.network", p->port);
  const char *own = text_format("[Match]\nName=\nName=%s\n"
                                "[Link]\nMTUBytes=%d\nRequiredForOnline=no\n"
                                "[Network]\nLinkLocalAddressing=%s\n%s",
                                p->port, p->mtu, p->has_ipv4_link_local ? "yes" : "ipv6",
                                with_address(p, "Address=", "\n"));
  step_write_file(p->step, path, 0644, text_format("%s%s%s", base, *base ? "\n" : "", own));
  bring_up_now(p);
}

static void for_no_manager(const struct port_recipe *p) {
  const char *folder = text_format("net/ipv6/conf/%s", p->port);
  bring_up_now(p);
  step_start_service(p->step, text_format("rondo-port-%s", p->port),
                     text_format("[Unit]\n"
                                 "Description=The port %s, for a cable\n"
                                 "After=network.target\n\n"
                                 "[Service]\n"
                                 "Type=oneshot\n"
                                 "RemainAfterExit=yes\n"
                                 "ExecStart=sysctl -qw %s/disable_ipv6=0 %s/addr_gen_mode=0\n"
                                 "ExecStart=ip link set %s mtu %d up\n%s",
                                 p->port, folder, folder, p->port, p->mtu,
                                 with_address(p, "ExecStart=ip address replace ",
                                              text_format(" dev %s\n", p->port))));
}

void recipes_add_port(step_list *steps, const json_t *assignment, const json_t *port) {
  const char *name = inventory_text(port, "name"), *manager = inventory_text(port, "manager");
  int mtu = entry_number(assignment, "mtu");
  struct port_recipe p = {.settings = port,
                          .port = name,
                          .base = inventory_text(port, "base"),
                          .address = inventory_text(assignment, "address"),
                          .mtu = mtu,
                          .has_ipv4_link_local =
                              inventory_lists(port, "subnets", "169.254.0.0/16")};
  if (inventory_is_set(port, "keeps_ipv4"))
    p.address = NULL;
  p.step = step_add(
      steps, text_format("1-port-%s", name),
      text_format("%s keeps the link-local address that rondo needs, and the cables' MTU of %d%s",
                  name, mtu, *p.base ? ". The rest of your settings for it stay" : ""));
  step_run_quietly(p.step, text_format("remember_link %s", name));
  if (!strcmp(manager, NETWORK_MANAGER))
    for_network_manager(&p);
  else if (!strcmp(manager, NETPLAN))
    for_netplan(&p);
  else if (!strcmp(manager, NETWORKD))
    for_networkd(&p);
  else
    for_no_manager(&p);
}
