/* What the kernel knows about a TCP connection, and datagrams that travel beside one. */
#ifndef RONDO_OS_CONNECTION_H
#define RONDO_OS_CONNECTION_H

#include <stdbool.h>
#include <stdint.h>

/* Names a socket, unlike its descriptor, whose number another may have once it is closed. */
struct connection {
  int fd;
  uint64_t cookie;
};

/* Fails unless `fd` is a TCP connection to another host. */
bool connection_identify(int fd, struct connection *connection);

struct connection_state {
  uint64_t acknowledged; /* bytes */
  bool awaits_answer;    /* to data that the other end has room for, or to repeated probes */
  double retry_pause;    /* the kernel's next try is no further off than this */
  double since_data;     /* seconds since any arrived, whether or not it has been read */
};

/* Fails once either end has closed the connection. */
bool connection_inspect(struct connection connection, struct connection_state *state);

/* Has the kernel ask for an answer this often while the connection is idle; at most once a second.
 */
void connection_probe_when_idle(struct connection connection, double seconds);

/* A UDP socket with the same addresses, port numbers and device as the connection; or -1. */
int datagram_open_beside(struct connection connection);

/* Datagrams of one byte. Neither call waits, and either may lose one. Receiving gives it, or -1. */
void datagram_send(int fd, uint8_t byte);
int datagram_receive(int fd);

#endif
