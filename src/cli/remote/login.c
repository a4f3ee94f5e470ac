#include "login.h"

#include "cli/cli.h"
#include "cli/process.h"
#include "ssh_command.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SAID = 2048 };

/* The terminal's signals are for the launcher to pass on, and must not end the way there. */
static void hide_from_terminal(const struct login *l) {
  if (!l->may_prompt) {
    setsid();
    return;
  }
  signal(SIGINT, SIG_IGN);
  signal(SIGQUIT, SIG_IGN);
  signal(SIGTSTP, SIG_IGN);
}

void login_start(struct login *l) {
  struct texts words = {0};
  if (l->address) {
    words = login_agent_command(l);
  } else {
    TEXTS_ADD(&words, own_path(), "agent");
  }
  int ends[STREAMS];
  /* An agent here notices the end of its input, and then has time to tidy up. */
  l->pid = fork_piped(l->address ? SIGTERM : 0, ends);
  if (l->pid == 0) {
    hide_from_terminal(l);
    login_execute(l, &words);
  }
  l->channel = (struct agent_channel){.in = ends[STDOUT_FILENO], .out = ends[STDIN_FILENO]};
  l->errors = ends[STDERR_FILENO];
  login_script_send(l);
}

void login_reset(struct login *l) {
  queue_free(&l->channel.received);
  queue_free(&l->said);
  l->is_greeted = false;
  l->other_build = NULL;
}

void login_watch(const struct login *l, struct pollfd *fds, bool wants_frames) {
  channel_watch(&l->channel, fds, wants_frames);
  fds[CHANNEL_FDS] = (struct pollfd){l->errors, POLLIN, 0};
}

void login_serve(struct login *l, const struct pollfd *fds) {
  channel_serve(&l->channel, fds);
  if (fds[CHANNEL_FDS].revents && !queue_read(&l->said, l->errors))
    descriptor_close(&l->errors);
  if (queue_length(&l->said) > MOST_SAID)
    queue_drop(&l->said, queue_length(&l->said) - MOST_SAID);
}

static void find_greeting(struct login *l) {
  struct byte_queue *q = &l->channel.received;
  for (const char *end; !l->is_greeted && (end = memchr(queue_front(q), '\n', queue_length(q)));) {
    size_t length = end + 1 - queue_front(q);
    const char *line = text_format("%.*s", (int)length - 1, queue_front(q));
    queue_drop(q, length);
    if (text_starts_with(line, MACHINE_NAME)) {
      l->stated_name = line + strlen(MACHINE_NAME);
      login_script_continue(l);
    }
    if (!text_starts_with(line, AGENT_GREETING))
      continue;
    l->is_greeted = !strcmp(line + strlen(AGENT_GREETING), agent_build());
    if (!l->is_greeted) {
      l->other_build = line + strlen(AGENT_GREETING);
      channel_close(&l->channel);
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
