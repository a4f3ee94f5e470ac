/* How two ranks greet each other on a new connection.
 *
 *   listener -> dialler   a greeting, with a fresh challenge
 *   dialler -> listener   a hello: who it is, a digest of the job, its own challenge, and a proof
 *   listener -> dialler   the same about itself; or zeros, if the proof was wrong
 *   both ways             if the digests differ, the job as each side read it
 *
 * If the digests agree, and either hello asks for encryption:
 *
 *   dialler -> listener   a key share: a public key for this connection alone, and a proof
 *   listener -> dialler   the same
 *
 * A proof is an HMAC of all that came before it, under the listener's key. The listener proves
 * nothing until the dialler has, so a stranger who connects learns nothing to guess a secret by.
 * The proofs cover both wishes for encryption, so nobody between the ends can switch it off.
 *
 * The hellos' layout has been the same in all builds, and must stay so: it is how they tell each
 * other that they differ. What builds compare goes into the summary. */
#ifndef RONDO_JOIN_CONNECT_HANDSHAKE_H
#define RONDO_JOIN_CONNECT_HANDSHAKE_H

#include "join/connect/encryption_policy.h"
#include "join/settings/summary.h"
#include "link/encrypted.h"

#include <sodium.h>
#include <stdbool.h>

struct key {
  unsigned char bytes[crypto_auth_KEYBYTES];
};

/* What a rank says of itself. */
struct own_identity {
  const struct job_summary *summary;
  int rank;
  double began_at; /* to wait for its neighbours */
  const struct encryption_policy *encryption;
};

struct greeting {
  char magic[8];
  unsigned char challenge[16];
  union {
    uint64_t waited_us; /* in a hello, for its job */
    uint64_t token;     /* instead, in a hello for a group's link */
  };
};

struct hello {
  struct greeting greeting;
  uint32_t from;
  uint16_t to;
  uint8_t channel, wants_encryption;
  uint32_t cable;
  uint32_t summary_length;
  unsigned char digest[crypto_generichash_BYTES];
  unsigned char proof[crypto_auth_BYTES];
};

struct key_share {
  unsigned char public_key[crypto_kx_PUBLICKEYBYTES];
  unsigned char proof[crypto_auth_BYTES];
};

/* How an attempt to connect stands, in its handshake or any other stage. With each but the first
 * two, the last error says why. */
enum attempt_result {
  ATTEMPT_PENDING,
  ATTEMPT_CONNECTED,
  ATTEMPT_SOCKET_ERROR, /* with `error` */
  ATTEMPT_UNANSWERED,
  ATTEMPT_OBSTRUCTED, /* something is there, but it is no rank, or does not go on */
  ATTEMPT_WRONG_SECRET,
  ATTEMPT_WRONG_RANK,
  ATTEMPT_DIFFERENT, /* the builds or the settings differ */
  /* The other side is of another job. Both come to the same view of which is older: the one whose
   * rank has waited longer. */
  ATTEMPT_OLDER_JOB,
  ATTEMPT_NEWER_JOB,
  ATTEMPT_UNUSABLE, /* the ends had agreed, and then it failed with `status` */
};

struct handshake {
  int fd, error;
  bool dialled;
  enum { AWAIT_GREETING, AWAIT_HELLO, AWAIT_SUMMARY, AWAIT_SHARE, FINISHING } stage;
  struct key key;
  struct own_identity self;
  struct transcript {
    struct greeting greeting;
    struct hello dialler, listener;
    struct key_share diallers_share, listeners_share;
  } transcript;
  const char *encryption_reason; /* this end's, or NULL */
  unsigned char private_key[crypto_kx_SECRETKEYBYTES];
  struct link_keys link_keys;
  char *their_summary;
  struct {
    char *next;
    size_t left;
  } in, out[2];

  /* Either may be set once it has begun. A dialler states a token that is not 0. A listener puts
   * the unproved hello to `screen`, and if that declines, ends as obstructed without a word. */
  uint64_t token;
  bool (*screen)(void *context, const struct hello *hello);
  void *screen_context;
};

/* Both take over the socket. The handshake must stay where it is from then on. */
void handshake_dial(struct handshake *h, int fd, const struct key *key,
                    const struct own_identity *self, int to, int cable, int channel);
void handshake_answer(struct handshake *h, int fd, const struct key *key,
                      const struct own_identity *self);

/* Gives ATTEMPT_CONNECTED once the ends have agreed. */
enum attempt_result handshake_advance(struct handshake *h);

/* What to poll for. */
short handshake_events(const struct handshake *h);

static inline const struct hello *handshake_peer(const struct handshake *h) {
  return h->dialled ? &h->transcript.listener : &h->transcript.dialler;
}

/* Once the ends have agreed: makes a link of the socket. It may hold bytes that it has received, so
 * wait for it with link_watch and link_ready. */
rondo_status handshake_open_link(struct handshake *h, struct link **link);

/* Closes the socket, unless a link has taken it. */
void handshake_close(struct handshake *h);

#endif
