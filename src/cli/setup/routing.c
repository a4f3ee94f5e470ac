/* The address is on a device of its own that has the same name everywhere, because MPI, Gloo and
 * NCCL are told a device and not an address. The whole range is routed to that device, so that a
 * packet for a machine that is down never leaves by the default route.
 *
 * Ways there and back may differ, and Linux makes even loose rp_filter strict on a port that has no
 * IPv4 address. So such a port of a cable gets the machine's address too. */
#include "routing.h"

#include <string.h>

bool routing_takes_name(const char *port) { return text_is_plain(port) && !strpbrk(port, ":@+"); }

/* Not every kernel has dummy devices. Without ARP, an empty bridge is as good. */
const char *routing_device_commands(const struct routing *r) {
  return text_format("ip link show " ROUTING_DEVICE " >/dev/null 2>&1 ||\n"
                     "  ip link add " ROUTING_DEVICE " type dummy 2>/dev/null ||\n"
                     "  ip link add " ROUTING_DEVICE " type bridge\n"
                     "ip link set " ROUTING_DEVICE " addrgenmode none 2>/dev/null || true\n"
                     "ip address replace %s/%d dev " ROUTING_DEVICE "\n"
                     "ip link set " ROUTING_DEVICE " arp off up\n",
                     r->address, r->subnet.prefix);
}

/* An answer may come back by another cable, which strict rp_filter would drop. */
void routing_add_sysctls(struct texts *settings, const char *port) {
  texts_add(settings, text_format("net/ipv4/conf/%s/forwarding=1", port));
  texts_add(settings, text_format("net/ipv4/conf/%s/rp_filter=2", port));
}

static const char *forwarding_rules(const struct routing *r, const char *cables) {
  if (r->closed_ports.count == 0)
    return "";
  return text_format("%s    meta nfproto ipv4 iifname { \"%s\" } oifname != { \"%s\" } drop\n",
                     r->publishes_ports ? "    ct status dnat accept\n" : "",
                     texts_join(&r->closed_ports, "\", \""), cables);
}

/* The firewall trusts a cable's port, whatever is plugged into it later. So a sender that is none
 * of the machines gets only what `rondo setup` needs to find a new machine or adapter and log in.
 * TCP's answers are told by their flags, since tracking connections would slow every packet on a
 * cable.
 *
 * This machine's own multicasts come back with no Ethernet header, and older kernels read the IP
 * header in its place. Hence the test of the frame's type, at bit 96. */
static const char *stranger_chains(const struct routing *r, const char *cables) {
  if (r->hardware.count == 0)
    return "";
  const char *is_stranger = text_format("iifname { \"%s\" } meta iiftype ether "
                                        "ether saddr != @machines @ll,96,16 { 0x0800, 0x86dd }",
                                        cables);
  return text_format("  set machines {\n"
                     "    type ether_addr\n"
                     "    elements = { %s }\n"
                     "  }\n"
                     "  chain stranger {\n"
                     "    icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, "
                     "mld-listener-query, echo-request, echo-reply } accept\n"
                     "    tcp dport { %s } accept\n"
                     "    tcp flags & (ack | rst) != 0 accept\n"
                     "    counter drop\n"
                     "  }\n"
                     "  chain strangers_input {\n"
                     "    type filter hook input priority filter - 1\n"
                     "    %s jump stranger\n"
                     "  }\n"
                     "  chain strangers_forward {\n"
                     "    type filter hook forward priority filter - 1\n"
                     "    %s counter drop\n"
                     "  }\n",
                     texts_join(&r->hardware, ", "), texts_join(&r->ssh_ports, ", "), is_stranger,
                     is_stranger);
}

/* Linux takes a packet for any of its addresses on any port, hence the first rule. A machine on the
 * way may see only one direction of a connection, which a firewall would drop as invalid unless it
 * is untracked. So it would the answers to a ping of all neighbours. */
const char *routing_filter(const struct routing *r) {
  const char *cables = texts_join(&r->ports, "\", \""), *range = subnet_text(r->subnet);
  return text_format("table inet rondo\n"
                     "delete table inet rondo\n"
                     "table inet rondo {\n"
                     "  chain prerouting {\n"
                     "    type filter hook prerouting priority raw\n"
                     "    ip daddr %s iifname != { \"lo\", \"%s\" } drop\n"
                     "    ip saddr %s iifname != { \"lo\", \"%s\" } drop\n"
                     "    ip daddr %s ip daddr != %s notrack\n"
                     "    iifname { \"%s\" } ip6 saddr fe80::/10 icmpv6 type echo-reply notrack\n"
                     "  }\n"
                     "  chain forward {\n"
                     "    type filter hook forward priority filter\n"
                     "%s"
                     "  }\n"
                     "%s"
                     "}\n",
                     range, cables, range, cables, range, r->address, cables,
                     forwarding_rules(r, cables), stranger_chains(r, cables));
}

/* Left to itself, babeld would switch forwarding on for every port, and announce every address.
 * With a new identity at each start, its neighbours need not wait to forget the last run. Smoothing
 * is for radios, and would shun a cable for half a minute after it comes back. */
const char *routing_babeld_settings(const struct routing *r) {
  const char *range = subnet_text(r->subnet);
  return text_format("skip-kernel-setup true\n"
                     "random-id true\n"
                     "link-detect true\n"
                     "smoothing-half-life 0\n"
                     "default type wired hello-interval 1\n"
                     "interface %s\n"
                     "redistribute local ip %s/32 allow\n"
                     "redistribute local deny\n"
                     "redistribute deny\n"
                     "in ip %s eq 32 allow\n"
                     "in deny\n"
                     "install ip %s pref-src %s\n",
                     texts_join(&r->ports, "\ninterface "), r->address, range, range, r->address);
}
