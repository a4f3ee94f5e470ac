/* Carries llama.cpp's streams between the machines, in the job of the agents. Each stream joins a
 * socket here to one on another machine. A stream within this machine needs no carrying.
 *
 * Bytes go as messages, except for weights. The sender first offers a block of those by its hash,
 * and the receiver takes it from its cache or asks for it. Either way it holds the block's place.
 *
 * Invariants: a stream's bytes leave in the order in which they came. A sender has about a window
 * of them under way at most, so a receiver can take whatever comes, and a busy server holds up no
 * stream but its own. A slow disk holds up all, since the cache blocks. */
#ifndef RONDO_CLI_LLAMA_TUNNEL_H
#define RONDO_CLI_LLAMA_TUNNEL_H

#include "listeners.h"
#include "rpc_requests.h"
#include "weight_batches.h"
#include "weight_cache.h"

#include <poll.h>

enum { MOST_STREAMS = 8 * MOST_SERVERS, TUNNEL_FDS = MOST_STREAMS + 1 };

struct tunnel_stream {
  uint32_t id; /* or 0, if this one is free */
  int peer;
  int fd;     /* or -1, once the peer has been told that it is closed */
  int client; /* the process at the socket, if that is the client; or 0 */

  struct request_scanner scanner;
  struct tunnel_piece *reading; /* a block that has yet to come in full; or NULL */
  struct piece_queue offered;
  uint64_t under_way;

  struct piece_queue unwritten;
  uint64_t uncredited;
  bool peer_has_closed;
};

struct tunnel {
  struct record_exchange exchange;
  struct weight_batches batches;
  struct weight_cache cache;
  struct weight_key key;
  struct server_listeners listeners;
  int completions;
  struct tunnel_stream streams[MOST_STREAMS];
  uint32_t streams_opened;

  struct load_report load; /* on the first machine; the caller clears it once it is over */
  bool has_ended, client_has_failed;
};

/* `t` starts zeroed, but for its cache and key. A failure, here or later, is in
 * `exchange.failure`. */
void tunnel_open(struct tunnel *t, rondo_comm *comm);

/* Takes over the descriptor. */
void tunnel_connect(struct tunnel *t, int port, int fd);

/* Whether a client other than this process has a stream open. */
bool tunnel_has_other_client(const struct tunnel *t, int process);

/* Fills in descriptors for poll, and returns their number. Then moves what has become possible. */
size_t tunnel_watch(const struct tunnel *t, struct pollfd fds[TUNNEL_FDS]);
void tunnel_serve(struct tunnel *t, const struct pollfd *fds, size_t count);

/* On the first machine: closes every socket, there and on the others. */
void tunnel_end(struct tunnel *t, bool client_has_failed);

#endif
