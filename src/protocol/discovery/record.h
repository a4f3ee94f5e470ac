/* What a machine tells the others about itself. Records travel as they lie in memory, less the
 * unused parts of their arrays, so these structs have no padding. */
#ifndef RONDO_PROTOCOL_DISCOVERY_RECORD_H
#define RONDO_PROTOCOL_DISCOVERY_RECORD_H

#include "os/port_state.h"

#include <rondo/discovery.h>

enum {
  RECORD_MOST_PORTS = 64,
  RECORD_MOST_RANKS = 256,
  RECORD_MOST_FINDINGS = 128,
  PORT_NAME_SIZE = 16,
  HOST_NAME_SIZE = 64,
  UNNUMBERED = -1,
};

enum port_trait {
  PORT_HAS_ROUTER = 1,
  PORT_IS_WIRELESS = 2,
  PORT_IS_VLAN = 4,
  PORT_IS_TUNNEL = 8,
  PORT_HAS_NO_SOCKET = 16,   /* as a bridge of containers */
  PORT_BLOCKS_INCOMING = 32, /* its own machine's firewall stops hellos there */
  PORT_BLOCKS_OUTGOING = 64,
};

/* Hellos that came by a port, and did not count. */
enum ignored_hellos {
  IGNORED_OTHER_JOB = 1,    /* with another secret or job */
  IGNORED_FINAL = 2,        /* from machines that have gone ahead without this one */
  IGNORED_OTHER_SUBNET = 4, /* from an IPv4 address that the port's own does not reach */
};

struct port_record {
  char name[PORT_NAME_SIZE];
  uint8_t address[16]; /* link-local */
  /* The sum of the tokens of this port and of all that it hears over IPv6; or 0 if it hears none.
   */
  uint64_t segment;
  uint64_t ipv4_segment;
  uint8_t ipv4[4]; /* or zeros, as for a port without a carrier */
  uint32_t ipv4_prefix;
  uint64_t bits_per_second; /* or 0 */
  /* The PCIe link behind it, by a number that holds on its machine, and that link's rate; or 0. */
  uint32_t pcie_link, pcie_megabits;
  uint32_t mtu;
  uint8_t state, traits;
  uint16_t ignored;
};

/* What a rank found when it tried one of its cables. */
struct cable_finding {
  char port[PORT_NAME_SIZE]; /* that the cable should be in; or empty */
  uint64_t bits_per_second;  /* that arrived; or 0 */
  uint32_t arc;              /* that leaves the rank */
  uint16_t health;           /* a rondo_health */
  uint8_t drops_large_frames;
  uint8_t is_held_by_machine; /* it is sound, but a limit that nobody has stated holds it back */
};

struct record {
  uint64_t nonce; /* at random, when the machine started */
  uint32_t version;
  uint16_t job_size, udp_port;
  char host[HOST_NAME_SIZE];
  uint16_t port_count, rank_count, finding_count;
  uint8_t is_final;
  uint8_t has_launcher; /* so the machine gets rank 0 */
  struct port_record ports[RECORD_MOST_PORTS];
  struct cable_finding findings[RECORD_MOST_FINDINGS];
  int16_t ranks[RECORD_MOST_RANKS]; /* of the processes here, as they were given; or UNNUMBERED */
};

static inline bool port_has_family(const struct port_record *port, enum ip_family family) {
  return family == FAMILY_IPV6 ? port->state == PORT_READY : port->ipv4[0] != 0;
}

static inline bool port_has_address(const struct port_record *port) {
  return port_has_family(port, FAMILY_IPV6) || port_has_family(port, FAMILY_IPV4);
}

static inline uint64_t port_segment(const struct port_record *port, enum ip_family family) {
  return family == FAMILY_IPV6 ? port->segment : port->ipv4_segment;
}

static inline bool port_hears_any(const struct port_record *port) {
  return port->segment != 0 || port->ipv4_segment != 0;
}

/* Of its link-local address; or of its IPv4 address, if it has only that. */
uint64_t port_address_hash(const struct port_record *port);

/* A number for a port that no other is likely to have. */
uint64_t port_token(uint64_t nonce, int port);

/* `bytes` has room for a whole struct. Returns the length. */
size_t record_pack(const struct record *record, uint8_t *bytes);

/* Returns whether the bytes are a record. */
bool record_unpack(const uint8_t *bytes, size_t length, struct record *record);

#endif
