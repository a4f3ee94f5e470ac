/* What the processes of `rondo llama` tell each other within one machine. A note is the first thing
 * on a connection of its own, to one of the named sockets that only this user can reach. */
#ifndef RONDO_LLAMA_NOTES_H
#define RONDO_LLAMA_NOTES_H

#include <stdbool.h>
#include <stdint.h>

#define LLAMA_AGENT_SOCKET "RONDO_LLAMA_AGENT"     /* the variable that names this machine's */
#define LLAMA_COMMAND_SOCKET "RONDO_LLAMA_COMMAND" /* and the command's; no server has it */
#define LLAMA_SLOT "RONDO_LLAMA_SLOT"              /* which of its machine's servers this is */
#define LLAMA_VERBOSE "RONDO_LLAMA_VERBOSE"

/* Ports only name the ends of a stream. The server of rank r has port r + 1, and llama.cpp adds a
 * thousand for the port at which the servers meet. */
enum { MOST_SERVERS = 16, PORTS_APART = 1000 };
static inline int server_port(int rank) { return rank + 1; }
static inline int rank_at_port(int port) { return port % PORTS_APART - 1; }

/* A pass takes one batch through the model. A batch of one token is generation. */
struct allreduce_tally {
  uint64_t tokens, calls, bytes;
  double seconds;
};
enum { PASS_OF_ONE_TOKEN, PASS_OF_MANY_TOKENS, PASS_KINDS };

struct server_report {
  char host[72], device[32];
  char version[32], commit[32]; /* of its ggml */
  int32_t device_count;
  bool has_hook;
  struct allreduce_tally tallies[PASS_KINDS];
};

/* Bytes of weights, for the other machines' servers. */
struct load_report {
  uint64_t expected, done, kept;
  bool has_begun, is_over;
};

struct llama_note {
  enum llama_note_kind {
    /* To an agent */
    NOTE_LISTEN,  /* at `port`; the agent answers with a descriptor for each stream */
    NOTE_CONNECT, /* to `port`; the connection becomes the stream */
    NOTE_FINISH,  /* the client has ended */
    /* From a server to its agent, and on to the command */
    NOTE_STARTED,
    NOTE_TALLY,
    NOTE_FAILURE,
    /* To the command */
    NOTE_LOAD,
    NOTE_REFUSAL,   /* of the tensor split, by llama.cpp */
    NOTE_NO_MEMORY, /* on the server at `port` */
  } kind;
  union {
    int port;
    bool client_has_failed;
    struct load_report load;
    struct {
      int rank, ranks;
      struct server_report server;
    };
    char text[768];
  };
};

/* Both give the connection, which blocks and is for descriptor_close; or -1. A NULL name fails. */
int note_open(const char *socket_name, const struct llama_note *note);
int note_accept(int listener, struct llama_note *note);

bool note_send(const char *socket_name, const struct llama_note *note);

__attribute__((format(printf, 2, 3))) struct llama_note note_with_text(enum llama_note_kind kind,
                                                                       const char *format, ...);

#endif
