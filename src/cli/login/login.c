#include "login.h"

#include "cli/channel/handover.h"
#include "cli/cli.h"
#include "cli/process.h"
#include "ssh_command.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SAID = 2048 };

#define SWAP(a, b)            \
  do {                        \
    __typeof__(a) held = (a); \
    (a) = (b);                \
    (b) = held;               \
  } while (0)

/* The terminal's signals are for the launcher to pass on, and must not end the way there. */
static void hide_from_terminal(const struct login *l) {
  if (!l->may_prompt) {
    setsid();
    return;
  }
  for (const int *number = (const int[]){SIGINT, SIGQUIT, SIGTSTP, SIGHUP, 0}; *number; number++)
    signal(*number, SIG_IGN);
}

__attribute__((noreturn)) static void become_login(const struct login *l) {
  struct texts words = {0};
  if (l->address)
    words = login_agent_command(l);
  else
    TEXTS_ADD(&words, own_path(), "agent");
  hide_from_terminal(l);
  login_execute(l, &words);
}

/* The child outlives this process, so that the goodbye still reaches the agent. That ends both. */
void login_start(struct login *l) {
  int ends[STREAMS], out;
  l->pid = fork_piped(0, ends);
  if (l->pid == 0)
    become_login(l);
  l->relay = start_companion("command -p cat; echo", "rondo", ends[STDIN_FILENO], &out);
  close(ends[STDIN_FILENO]);
  l->channel = (struct agent_channel){.connection = {.in = ends[STDOUT_FILENO], .out = out}};
  l->errors = ends[STDERR_FILENO];
  login_script_send(l);
}

/* Its `cat` passes on what was written, and no more. */
static void withhold_goodbye(struct login *l) {
  if (l->relay)
    kill(l->relay, SIGKILL);
  channel_close_output(&l->channel);
}

void login_cut(struct login *l) {
  withhold_goodbye(l);
  if (l->pid)
    kill(l->pid, SIGTERM);
  connection_close(&l->channel.connection);
  descriptor_close(&l->errors);
}

/* The old ssh is not killed, since other logins may still run through it. */
void login_take_over(struct login *l, struct login *later) {
  withhold_goodbye(l);
  SWAP(l->socket, later->socket);
  SWAP(l->pid, later->pid);
  SWAP(l->relay, later->relay);
  SWAP(l->errors, later->errors);
  SWAP(l->said, later->said);
  if (later->has_found_agent) {
    later->channel.connection = channel_move(&l->channel, later->channel.connection);
  } else {
    SWAP(l->channel, later->channel);
    SWAP(l->inventory, later->inventory);
  }
  channel_close(&later->channel);
}

void login_reset(struct login *l) {
  channel_close(&l->channel);
  queue_free(&l->said);
  l->is_greeted = l->has_found_agent = false;
  l->other_build = NULL;
}

void login_watch(struct login *l, struct pollfd *fds) {
  channel_watch(&l->channel, fds);
  fds[CHANNEL_FDS] = (struct pollfd){l->errors, POLLIN, 0};
}

void login_serve(struct login *l, const struct pollfd *fds, bool has_room) {
  channel_serve(&l->channel, fds, has_room);
  if (l->channel.has_ended) /* as when a start-up file has left something that prints */
    login_cut(l);
  if (fds[CHANNEL_FDS].revents && !queue_read(&l->said, l->errors))
    descriptor_close(&l->errors);
  queue_keep_last(&l->said, MOST_SAID);
  if (login_is_over(l))
    channel_close_output(&l->channel);
}

static void find_greeting(struct login *l) {
  struct byte_queue *q = &l->channel.connection.received;
  for (const char *end; !l->is_greeted && (end = memchr(queue_front(q), '\n', queue_length(q)));) {
    size_t length = end + 1 - queue_front(q);
    const char *line = text_format("%.*s", (int)length - 1, queue_front(q));
    queue_drop(q, length);
    if (text_starts_with(line, MACHINE_NAME)) {
      l->stated_name = line + strlen(MACHINE_NAME);
      login_script_continue(l);
    }
    l->has_found_agent |= !strcmp(line, AGENT_FOUND);
    if (!text_starts_with(line, AGENT_GREETING))
      continue;
    l->is_greeted = !strcmp(line + strlen(AGENT_GREETING), agent_build());
    if (!l->is_greeted) {
      l->other_build = line + strlen(AGENT_GREETING);
      channel_close(&l->channel);
    } else if (!l->has_found_agent) {
      channel_open(&l->channel);
    }
  }
}

bool login_take(struct login *l, struct agent_frame *frame) {
  find_greeting(l);
  while (l->is_greeted && channel_take(&l->channel, frame)) {
    if (frame->kind != FRAME_INVENTORY)
      return true;
    json_decref(l->inventory);
    l->inventory = json_loadb(frame->bytes, frame->length, 0, NULL);
    l->has_answered = true;
    if (!l->name || strcmp(l->name, inventory_text(l->inventory, "name")) != 0)
      l->name = text_format("%s", inventory_text(l->inventory, "name"));
    if (!l->inventory)
      channel_close(&l->channel);
  }
  return false;
}

const char *login_path(const struct login *l, const char *here) {
  const char *path = "";
  for (; l && l->address; l = l->via)
    path = text_format(" -> %s%s", l->inventory ? login_name(l) : l->address, path);
  return text_format("%s%s", here, path);
}
