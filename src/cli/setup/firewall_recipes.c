/* Each firewall lets in, on the cables alone, whatever comes from a link-local address, from the
 * machines' range, or from a subnet that the owner gave a cable. That covers babeld, and rondo on
 * any RONDO_PORT. Between cables it lets the range pass. Not all firewalls can match a list of
 * hardware addresses, so rondo's own filter, in routing.c, keeps strangers out. */
#include "cli/inventory/inventory.h"
#include "os/port_state.h"
#include "recipes.h"
#include "shell.h"

#include <string.h>
#include <unistd.h>

struct admitted_traffic {
  const struct routing *routing;
  struct texts sources[FAMILIES];
  struct texts unzoned_ports; /* that no manager puts in a zone of firewalld's */
  const char *range;
};

static struct change_step *add_step(step_list *steps, const struct admitted_traffic *a,
                                    const char *name) {
  return step_add(
      steps, text_format("3-%s", name),
      text_format("While it is on, %s admits rondo, babeld and %s on the cables alone (%s)", name,
                  a->range, texts_join(&a->routing->ports, ", ")));
}

static const char *zone_rules(const struct admitted_traffic *a) {
  const struct routing *r = a->routing;
  const char *rules = r->closed_ports.count < r->ports.count ? "  <service name=\"dhcp\"/>\n" : "";
  for (enum ip_family f = 0; f < FAMILIES; f++)
    for (size_t i = 0; i < a->sources[f].count; i++)
      rules = text_format("%s  <rule family=\"%s\"><source address=\"%s\"/><accept/></rule>\n",
                          rules, f == FAMILY_IPV4 ? "ipv4" : "ipv6", a->sources[f].items[i]);
  return rules;
}

/* NetworkManager puts its own ports in their zones. Another cable may be in a zone of the owner's,
 * so the policy passes IPv4 on to any, and rondo's own filter keeps that to the cables. */
static void for_firewalld(struct change_step *s, const struct admitted_traffic *a) {
  step_on_undo(s, "reload_firewalld");
  step_on_undo(s, "rm -f /etc/firewalld/zones/rondo.xml.old");
  step_write_output(s, "/etc/firewalld/zones/rondo.xml", 0644,
                    text_format("printf %%s %s && print_free_interfaces %s && printf %%s %s",
                                text_quote("<zone>\n  <short>The cables, by rondo setup</short>\n"),
                                texts_join(&a->unzoned_ports, " "),
                                text_quote(text_format("%s</zone>\n", zone_rules(a)))));
  step_write_file(s, "/etc/firewalld/policies/rondo-forward.xml", 0644,
                  "<policy target=\"CONTINUE\">\n"
                  "  <ingress-zone name=\"rondo\"/>\n"
                  "  <egress-zone name=\"ANY\"/>\n"
                  "  <rule family=\"ipv4\"><source address=\"0.0.0.0/0\"/><accept/></rule>\n"
                  "</policy>\n");
  texts_add(&s->effects, "runs    firewall-cmd --reload");
  step_run_quietly(s, "reload_firewalld");
}

/* `ufw allow` would merge with a like rule of the owner's, which an undo would then delete. */
static void for_ufw(struct change_step *s, const struct admitted_traffic *a) {
  step_on_undo(s, "ufw reload >/dev/null");
  for (enum ip_family f = 0; f < FAMILIES; f++) {
    const char *rules = "*filter\n", *six = f == FAMILY_IPV4 ? "" : "6";
    for (const char **port = a->routing->ports.items; port && *port; port++) {
      rules = text_format("%s-I ufw%s-before-input -i %s -s %s -j ACCEPT\n", rules, six, *port,
                          texts_join(&a->sources[f], ","));
      if (f == FAMILY_IPV4)
        rules =
            text_format("%s-I ufw-before-forward -i %s -d %s -j ACCEPT\n", rules, *port, a->range);
    }
    step_add_block(s, text_format("/etc/ufw/before%s.rules", six),
                   text_format("%sCOMMIT\n", rules));
  }
  step_run(s, "ufw reload");
}

/* The file is not loaded again, since it may flush rules that others have added, as Docker does. */
static void for_nftables(struct change_step *s, const struct admitted_traffic *a) {
  const char *cables = text_format("iifname { \"%s\" }", texts_join(&a->routing->ports, "\", \""));
  const char *rules =
      text_format("print_nftables_rules '%s ip saddr { %s } accept' '%s ip6 saddr { %s } accept' "
                  "'%s ip daddr %s accept'",
                  cables, texts_join(&a->sources[FAMILY_IPV4], ", "), cables,
                  texts_join(&a->sources[FAMILY_IPV6], ", "), cables, a->range);
  const char *fedoras = "/etc/sysconfig/nftables.conf";
  const char *path = access(fedoras, F_OK) == 0 ? fedoras : "/etc/nftables.conf";
  step_on_undo(s, text_format("grep -Hn rondo %s", path)); /* as when the rules were saved there */
  step_add_output_block(s, path, rules);
  step_on_undo(s, "delete_nftables_rules");
  step_run_quietly(s, text_format("%s | nft -f -", rules));
}

/* firewalld and ufw get their rules even while they are off, for the day that they are not. */
void recipes_add_firewalls(step_list *steps, const json_t *assignment, const struct routing *r) {
  struct admitted_traffic a = {r, .range = subnet_text(r->subnet)};
  texts_add(&a.sources[FAMILY_IPV4], a.range);
  texts_add(&a.sources[FAMILY_IPV6], "fe80::/10");
  size_t p, i;
  const json_t *port, *subnet;
  json_array_foreach(json_object_get(assignment, "ports"), p, port) {
    if (strcmp(inventory_text(port, "manager"), NETWORK_MANAGER) != 0)
      texts_add(&a.unzoned_ports, inventory_text(port, "name"));
    json_array_foreach(json_object_get(port, "subnets"), i, subnet) {
      const char *text = json_string_value(subnet);
      texts_add_once(&a.sources[strchr(text, ':') ? FAMILY_IPV6 : FAMILY_IPV4], text);
    }
  }
  if (shell_has("firewalld"))
    for_firewalld(add_step(steps, &a, "firewalld"), &a);
  if (shell_unit_is_active("nftables"))
    for_nftables(add_step(steps, &a, "nftables"), &a);
  if (shell_has("ufw"))
    for_ufw(add_step(steps, &a, "ufw"), &a);
}
