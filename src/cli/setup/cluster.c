#include "cluster.h"

#include "cli/login/find_machines.h"
#include "cli/login/install.h"

#include <stdlib.h>
#include <string.h>

static int by_host_name(const void *a, const void *b) {
  const struct setup_machine *x = a, *y = b;
  int order = strverscmp(login_name(x->login), login_name(y->login));
  return order ? order : COMPARE(x->slot, y->slot);
}

static bool has_namesake(const struct cluster *c, const struct setup_machine *m) {
  for (const struct setup_machine *other = c->machines; other < c->end; other++)
    if (other != m && !strcmp(login_name(other->login), login_name(m->login)))
      return true;
  return false;
}

void cluster_open(struct cluster *c, int machines, const char *hosts) {
  struct texts named = remote_read_hosts(hosts);
  c->logins.install_line =
      install_line(&(struct remote_options){text_format("%d", machines), .hosts = hosts});
  login_set_open(&c->logins);
  find_machines_by_cables(&c->logins, machines, &named);
  c->machines = lasting_alloc(machines, sizeof *c->machines);
  c->end = c->machines + machines;
  for (int i = 0; i < machines; i++)
    c->machines[i] = (struct setup_machine){c->logins.members[i], .slot = i};
  qsort(c->machines, machines, sizeof *c->machines, by_host_name);
  for (struct setup_machine *m = c->machines; m < c->end; m++) {
    const char *address = m->login->address;
    m->slot = -1;
    m->name = login_name(m->login);
    if (has_namesake(c, m))
      m->name = text_format("%s (%s)", m->name, address ? address : "this machine");
    if (!address)
      c->here = m;
  }
}

void cluster_fail(struct cluster *c, const char *lines) {
  cli_progress_end();
  fflush(stdout);
  login_set_fail(&c->logins, text_format("%s%s", lines, c->aftermath ? c->aftermath : ""));
}

/* Each request has a slot of its own, since one that was forgotten may still run. It goes by
 * standard input, which no other process can read, since it may hold a password. */
void cluster_ask(struct setup_machine *m, json_t *request) {
  static const char command[] = "\0\0rondo\0setup-agent";
  struct agent_channel *channel = &m->login->channel;
  char *text = json_dumps(request, JSON_COMPACT);
  if (!text)
    cli_exit(EXIT_FAILED, "out of memory");
  m->slot++;
  channel_send(channel, (struct agent_frame){FRAME_START, m->slot, START_TAKES_INPUT, command,
                                             sizeof command});
  channel_send(channel, (struct agent_frame){FRAME_INPUT, m->slot, 0, text, strlen(text)});
  free(text);
  json_decref(request);
  cluster_forget(m);
  m->is_asked = true;
}

void cluster_forget(struct setup_machine *m) {
  json_decref(m->answer);
  queue_free(&m->output);
  m->answer = NULL;
  m->is_asked = false;
}

static void take_answer(struct setup_machine *m, json_t *answer) {
  m->answer = answer;
  m->is_asked = false;
}

static void take_silence(struct setup_machine *m, const char *how) {
  take_answer(m, json_pack("{s:s,s:b}", "problem", how, "is_silent", true));
}

/* What is no JSON is the agent's last words. */
static json_t *parse_answer(const struct byte_queue *output) {
  json_t *answer = json_loadb(queue_front(output), queue_length(output), 0, NULL);
  if (answer)
    return answer;
  const char *words = text_format("%.*s", (int)queue_length(output), queue_front(output));
  return json_pack("{s:s}", "problem", text_format("rondo's agent failed: %s", words));
}

static void take_frames(struct setup_machine *m) {
  for (struct agent_frame frame; login_take(m->login, &frame);) {
    if (!m->is_asked || frame.slot != m->slot)
      continue;
    if (frame.kind == FRAME_OUTPUT)
      queue_add(&m->output, frame.bytes, frame.length);
    else if (frame.kind == FRAME_ENDED)
      take_answer(m, parse_answer(&m->output));
  }
  if (m->is_asked && login_is_over(m->login))
    take_silence(m, "the login to the machine has ended");
}

bool cluster_listen(struct cluster *c) {
  int number = login_set_wait(&c->logins, NULL, 0, true);
  if (number && number != SIGTSTP)
    (c->on_signal ? c->on_signal : cluster_fail)(c, "interrupted\n");
  bool is_waiting = false;
  for (struct setup_machine *m = c->machines; m < c->end; m++) {
    take_frames(m);
    is_waiting |= m->is_asked;
  }
  return is_waiting;
}

void cluster_await(struct cluster *c, double seconds) {
  for (double deadline = clock_now() + seconds; cluster_listen(c) && clock_now() < deadline;)
    continue;
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    if (m->is_asked)
      take_silence(m, "the machine does not answer");
}

const char *cluster_problem(const struct setup_machine *m) {
  return json_string_value(json_object_get(m->answer, "problem"));
}

const char *cluster_problems(const struct cluster *c) {
  const char *lines = "";
  for (const struct setup_machine *m = c->machines; m < c->end; m++)
    if (cluster_problem(m))
      lines = text_format("%s  %s: %s\n", lines, m->name,
                          text_replace(cluster_problem(m), '\n', "\n    "));
  return lines;
}
