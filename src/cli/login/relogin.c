/* A way to a machine is a port of another member on which it was found, or the way of its first
 * login. All ways are tried at once, since a dead one may take ten seconds to fail, and the first
 * to answer is kept. Only a member that is in reach can pass a login on, so the machines behind a
 * cut come back one after another, from the other side.
 *
 * The host key must be the one of the first login. So a machine that has restarted is known again,
 * although its agent and its addresses may be new. */
#include "relogin.h"

#include "find_machines.h"
#include "login_failure.h"

#include <string.h>

enum { SECONDS_AN_ATTEMPT = 20, LONGEST_PAUSE = 15, PAUSE_AFTER_REFUSAL = 60 };

#define SHORTEST_PAUSE 0.5

struct way_in {
  struct machine_contact *via; /* or NULL, for the way of the first login */
  const char *port;            /* of that machine */
  const char *address;         /* that `attempt` was made for */
  struct login *attempt;
  bool is_trying;
  double due; /* of the attempt's end, or else of the next one's start */
};

struct machine_contact *relogin_contact(struct relogin *r, struct login_set *logins,
                                        const struct login *member) {
  if (!r->machines) {
    *r = (struct relogin){logins,
                          .machines = lasting_alloc(logins->member_count + 1, sizeof *r->machines)};
    for (int i = 0; i <= logins->member_count; i++) { /* this machine may be no member */
      struct login *l = i < logins->member_count ? logins->members[i] : logins->here;
      r->machines[i] = (struct machine_contact){l, .first_inventory = json_incref(l->inventory)};
    }
  }
  struct machine_contact *m = r->machines;
  while (m->login != member)
    m++;
  return m;
}

/* ---- Ways ---- */

/* The machine's address among a port's neighbours, or NULL. */
static const char *address_on(const json_t *port, const struct login *machine) {
  size_t n;
  const json_t *neighbour;
  json_array_foreach(json_object_get(port, "neighbours"), n, neighbour) {
    if (inventory_port_with(machine->inventory, json_string_value(neighbour)))
      return json_string_value(neighbour);
  }
  return NULL;
}

/* Of the shared networks, only this machine's count, or each member would add a way. */
static void add_ways_from(struct machine_contact *via, bool is_here, struct machine_contact *m) {
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(via->login->inventory, "ports"), p, port) {
    if (address_on(port, m->login) && (is_here || !inventory_port_is(port, KIND_SHARED)))
      LASTING_PUSH(&m->ways,
                   (struct way_in){via, .port = text_format("%s", inventory_text(port, "name"))});
  }
}

/* For all machines at once, while the inventories still show every cable. */
static void list_ways(struct relogin *r) {
  struct machine_contact *end = r->machines + r->logins->member_count;
  struct machine_contact *here = relogin_contact(r, r->logins, r->logins->here);
  for (struct machine_contact *m = r->machines; m < end; m++) {
    if (m == here)
      continue;
    add_ways_from(here, true, m);
    for (struct machine_contact *via = r->machines; via < end; via++)
      if (via != m && via != here)
        add_ways_from(via, false, m);
    if (!m->login->via)
      LASTING_PUSH(&m->ways, (struct way_in){0});
  }
  r->knows_ways = true;
}

/* Where the way leads now, by the latest inventory; or NULL if nobody is there. */
static const char *address_by(const struct way_in *way, const struct login *machine) {
  size_t p;
  const json_t *port;
  json_array_foreach(json_object_get(way->via->login->inventory, "ports"), p, port) {
    if (strcmp(inventory_text(port, "name"), way->port) != 0)
      continue;
    const char *address = address_on(port, machine);
    if (!address && inventory_port_is(port, KIND_CABLE))
      address = json_string_value(json_array_get(json_object_get(port, "neighbours"), 0));
    return scoped_address(address, port);
  }
  return NULL;
}

/* ---- Attempts ---- */

static bool is_answering(const struct machine_contact *m) {
  return m->reach == MACHINE_REACHED &&
         channel_silence(&m->login->channel) < 2 * SECONDS_A_HEARTBEAT;
}

/* It grows, so that a machine which stays away costs little. */
static double pause_for(const struct machine_contact *m) {
  return MIN(LONGEST_PAUSE, SHORTEST_PAUSE + (clock_now() - m->missing_since) / 16);
}

static void begin_attempt(struct login_set *set, const struct machine_contact *m,
                          struct way_in *way) {
  const char *address = way->via ? address_by(way, m->login) : "";
  way->due = clock_now() + pause_for(m);
  if (!address)
    return;
  if (!way->attempt || strcmp(address, way->address) != 0)
    way->attempt = login_set_prepare_again(set, m->login, way->via ? way->via->login : set->here,
                                           way->via ? address : NULL);
  struct login *l = way->attempt;
  login_reset(l);
  l->resumes = m->agent_name;
  l->has_answered = false;
  login_start(l);
  way->address = address;
  way->is_trying = true;
  way->due = clock_now() + SECONDS_AN_ATTEMPT;
}

/* Repeated refusals could get this machine banned there. */
static void end_attempt(const struct machine_contact *m, struct way_in *way) {
  bool was_refused = login_needs_answers(way->attempt) || login_met_changed_key(way->attempt);
  login_cut(way->attempt);
  way->is_trying = false;
  way->due = clock_now() + (was_refused ? PAUSE_AFTER_REFUSAL : pause_for(m));
}

static void end_attempts(struct machine_contact *m) {
  for (struct way_in *way = m->ways.items; way < m->ways.items + m->ways.count; way++)
    if (way->is_trying)
      end_attempt(m, way);
}

/* A clone may have the same host key. An agent that was given up must end before another starts. */
static bool has_got_in(const struct machine_contact *m, struct login *l) {
  for (struct agent_frame frame; login_take(l, &frame);)
    continue;
  if (l->has_found_agent)
    return l->is_greeted && m->reach == MACHINE_MISSING;
  return l->has_answered && !strcmp(login_name(l), login_name(m->login));
}

/* Returns a way that has led there, or NULL. */
static struct way_in *try_ways(struct login_set *set, struct machine_contact *m) {
  for (struct way_in *way = m->ways.items; way < m->ways.items + m->ways.count; way++) {
    if (way->is_trying && has_got_in(m, way->attempt))
      return way;
    if (way->is_trying &&
        (login_is_over(way->attempt) ||
         (way->attempt->is_greeted && way->attempt->has_found_agent) || clock_now() > way->due))
      end_attempt(m, way);
    if (!way->is_trying && clock_now() > way->due &&
        (!way->via || way->via->login == set->here || is_answering(way->via)))
      begin_attempt(set, m, way);
  }
  return NULL;
}

static void refresh_neighbours(struct machine_contact *m) {
  if (clock_now() < m->next_refresh)
    return;
  m->next_refresh = clock_now() + 2 * pause_for(m);
  for (struct way_in *way = m->ways.items; way < m->ways.items + m->ways.count; way++)
    if (way->via && is_answering(way->via))
      channel_send(&way->via->login->channel, (struct agent_frame){.kind = FRAME_REFRESH});
}

/* ---- Machines ---- */

static void tell(struct relogin *r, const struct machine_contact *m, const char *lines) {
  r->news =
      text_format("%srondo %s: %s %s", r->news, cli_command->name, login_name(m->login), lines);
}

static void lose_agent(struct machine_contact *m) {
  m->reach = MACHINE_LOST;
  m->agents_lost++;
  m->last_word_at = m->login->channel.heard_at;
}

/* The words of an attempt that ssh itself has ended, if there is one. */
static const char *explain_absence(const struct machine_contact *m) {
  for (const struct way_in *way = m->ways.items; way < m->ways.items + m->ways.count; way++)
    if (way->attempt && !way->is_trying && queue_length(&way->attempt->said) > 0)
      return login_explain(way->attempt);
  return "  Check that machine, and the cables to it.\n";
}

static void give_up(struct relogin *r, struct machine_contact *m) {
  tell(r, m, text_format("is lost, since no route leads to it\n%s", explain_absence(m)));
  lose_agent(m);
  end_attempts(m);
  login_cut(m->login);
}

static void adopt(struct relogin *r, struct machine_contact *m, struct way_in *way) {
  bool has_lost_agent = !way->attempt->has_found_agent && m->reach == MACHINE_MISSING;
  tell(r, m,
       text_format("is reached again, from %s%s\n",
                   login_name(way->via ? way->via->login : r->logins->here),
                   has_lost_agent ? ", but it has restarted, or rondo's processes there have ended"
                                  : ""));
  if (has_lost_agent)
    lose_agent(m);
  login_take_over(m->login, way->attempt);
  way->is_trying = false;
  way->attempt = NULL;
  end_attempts(m);
  m->reach = MACHINE_REACHED;
}

static void begin_search(struct relogin *r, struct machine_contact *m) {
  tell(r, m, "is out of reach; looking for another route to it\n");
  if (!r->knows_ways)
    list_ways(r);
  m->reach = MACHINE_MISSING;
  m->agent_name = text_format("%s", login_agent_name(m->login));
  m->missing_since = clock_now();
  m->next_refresh = clock_now() + SECONDS_A_HEARTBEAT;
  for (size_t i = 0; i < m->ways.count; i++)
    m->ways.items[i].due = 0;
}

static void search(struct relogin *r, struct machine_contact *m) {
  refresh_neighbours(m);
  struct way_in *way = try_ways(r->logins, m);
  if (way)
    adopt(r, m, way);
}

static void watch_other(struct relogin *r, struct machine_contact *m, double patience) {
  double silence = channel_silence(&m->login->channel);
  bool is_well = !login_is_over(m->login) && silence < SECONDS_TO_SUSPECT;
  if (m->reach == MACHINE_REACHED && !is_well) {
    begin_search(r, m);
  } else if (m->reach == MACHINE_MISSING && is_well) {
    tell(r, m, "answers again\n");
    end_attempts(m);
    m->reach = MACHINE_REACHED;
  } else if (m->reach == MACHINE_MISSING && silence > patience) {
    give_up(r, m);
  }
  if (m->reach != MACHINE_REACHED)
    search(r, m);
}

static void watch_here(struct relogin *r, struct machine_contact *m) {
  if (m->reach == MACHINE_LOST ||
      (!login_is_over(m->login) && channel_silence(&m->login->channel) < SECONDS_OF_SILENCE))
    return;
  tell(r, m, "has lost rondo's agent, which was killed or stopped\n");
  lose_agent(m);
}

const char *relogin_step(struct relogin *r, double patience) {
  r->news = "";
  for (struct machine_contact *m = r->machines; m < r->machines + r->logins->member_count; m++)
    if (m->login == r->logins->here)
      watch_here(r, m);
    else
      watch_other(r, m, patience);
  return r->news;
}
