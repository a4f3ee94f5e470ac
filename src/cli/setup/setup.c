/* rondo setup: shows, makes or takes back the machines' lasting settings. */
#include "assignment.h"
#include "cable_ports.h"
#include "commit.h"
#include "subnet.h"
#include "sudo.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
  MOST_MACHINES = 256, /* as in discovery */
  SECONDS_TO_ANSWER = 60,
  SECONDS_TO_PROBE = 3,
  SECONDS_FOR_A_CARRIER = 9, /* once a port is switched on */
  USUAL_PATIENCE = 120,
};

struct setup_options {
  const char *subnet;
  int mtu, patience;
  int applies, undoes, verbose;
};

static void await_answers(struct cluster *c, const char *failure) {
  cluster_await(c, SECONDS_TO_ANSWER);
  cli_progress_end();
  if (*cluster_problems(c))
    cluster_fail(c, text_format("%s\n%s", failure, cluster_problems(c)));
}

static void gather_facts(struct cluster *c) {
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    cluster_ask(m, json_pack("{s:s}", "task", "describe"));
  await_answers(c, "cannot look at every machine");
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    m->facts = json_incref(m->answer);
}

/* ---- Finding the cables ---- */

static bool has_port_off(const struct cluster *c) {
  for (const struct setup_machine *m = c->machines; m < c->end; m++) {
    size_t i;
    const json_t *port;
    json_array_foreach(json_object_get(m->facts, "ports"), i, port) {
      if (inventory_is_set(port, "is_off"))
        return true;
    }
  }
  return false;
}

/* Live ports take part too, since one of a socket's two interfaces may be dark. */
static void probe_doubtful_ports(struct cluster *c) {
  const char *token = text_format("rondo %08x ", randombytes_random());
  int seconds = SECONDS_TO_PROBE + (has_port_off(c) ? SECONDS_FOR_A_CARRIER : 0);
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    sudo_authorise(c, m);
  cli_progress("looking for cables behind the silent ports");
  for (struct setup_machine *m = c->machines; m < c->end; m++) {
    json_t *ports = texts_json(&m->doubtful_ports);
    json_auto_t *live = texts_json(&m->live_ports);
    json_array_extend(ports, live);
    cluster_ask(m, json_pack("{s:s,s:s*,s:{s:s,s:i,s:o,s:i}}", "task", "probe", "password",
                             m->password, "probe", "token", token, "machine",
                             (int)(m - c->machines), "ports", ports, "seconds", seconds));
  }
  await_answers(c, "cannot look for cables");
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    json_object_set(m->facts, "heard", m->answer);
}

__attribute__((noreturn)) static void fail_apart(struct cluster *c,
                                                 const struct setup_machine *apart) {
  const char *text = text_format("no cables join %s to this machine\n", apart->name);
  for (const struct setup_machine *m = c->machines; m < c->end; m++)
    if (m->other_ports.count > 0)
      text = text_format("%s  %s: %s\n", text, m->name, texts_join(&m->other_ports, "; "));
  cluster_fail(c, text);
}

/* Returns whether there may be more than it has found. */
static bool find_cables(struct cluster *c, bool may_use_root) {
  struct cabling_verdict verdict = cable_ports_find(c);
  if (verdict.needs_probe && !may_use_root) {
    cable_ports_assume(c);
    return true;
  }
  if (verdict.needs_probe) {
    probe_doubtful_ports(c);
    verdict = cable_ports_find(c);
  }
  if (verdict.apart)
    fail_apart(c, verdict.apart);
  return false;
}

/* ---- The plan ---- */

static void print_machine(const struct setup_machine *m, bool has_doubts) {
  const char *steps = inventory_text(m->answer, "steps");
  printf("%s", m->name);
  if (m->assignment)
    printf(" is %s, at %s", inventory_text(m->assignment, "name"),
           inventory_text(m->assignment, "address"));
  printf("%s%s\n%s", *steps ? "" : ": nothing needs to change",
         text_replace(inventory_text(m->answer, "notes"), '\n', "\n  "), steps);
  struct texts others = {0};
  for (const char **phrase = m->other_ports.items; phrase && *phrase; phrase++)
    if (!has_doubts || !texts_has(&m->doubtful_ports, text_before(*phrase, ' ')))
      texts_add(&others, *phrase);
  if (others.count > 0)
    printf("  Left alone: %s.\n", texts_join(&others, "; "));
  if (has_doubts && m->doubtful_ports.count > 0)
    printf("  Only root can see whether a cable is behind %s. --apply looks, with each port "
           "switched on for that time, and sets up the ports that have a cable.\n",
           texts_join(&m->doubtful_ports, " or "));
  putchar('\n');
}

/* Returns whether anything changes. */
static bool print_plans(struct cluster *c, const struct setup_options *o, bool has_doubts) {
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    cluster_ask(m, json_pack("{s:s,s:O*,s:b}", "task", "plan", "assignment", m->assignment,
                             "shows_scripts", o->verbose));
  cluster_await(c, SECONDS_TO_ANSWER);
  bool changes = false;
  for (struct setup_machine *m = c->machines; m < c->end; m++) {
    m->changes = *inventory_text(m->answer, "steps");
    changes |= m->changes;
    if (json_object_get(m->answer, "steps"))
      print_machine(m, has_doubts);
  }
  fflush(stdout);
  await_answers(c, "nothing has changed, since not every machine is ready");
  return changes;
}

static void set_up(struct cluster *c, const struct setup_options *o) {
  gather_facts(c);
  bool has_doubts = find_cables(c, o->applies);
  assignments_complete(c, o->subnet, o->mtu);
  if (!print_plans(c, o, has_doubts)) {
    commit_check(c);
    puts("The machines are set up already.");
  } else if (!o->applies) {
    puts("Nothing has changed. --apply makes these changes, through sudo.");
  } else {
    commit_apply(c, o->patience);
    puts("Done: every machine reaches every other by its name. --undo takes the changes back.");
  }
}

static void undo(struct cluster *c, const struct setup_options *o) {
  if (!print_plans(c, o, false)) {
    puts("No machine is set up.");
    return;
  }
  commit_undo(c);
  puts("Done: the set-up is taken back.");
}

static int read_patience(const char *text) {
  double seconds = USUAL_PATIENCE;
  if (text)
    cli_check(rondo_parse_time(text, &seconds));
  if (seconds < 10 || seconds > 3600)
    cli_exit(EXIT_USAGE, "--timeout must be from 10s to 3600s, not %s", text);
  return (int)seconds;
}

static int run(int argc, const char **argv) {
  struct setup_options o = {0};
  const char *count = NULL, *hosts = NULL, *mtu = NULL, *timeout = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("machines", 'n', &count, "N", "the number of machines, which are found by cable"),
      CLI_TEXT("hosts", 0, &hosts, "A,B", "machines that ssh reaches by name"),
      CLI_FLAG("apply", &o.applies, "make the changes, through sudo"),
      CLI_FLAG("undo", &o.undoes, "take back all that --apply has made"),
      CLI_TEXT("subnet", 0, &o.subnet, "SUBNET",
               "the range of the machines' addresses (default: a free one)"),
      CLI_TEXT("mtu", 0, &mtu, "BYTES",
               "the cables' MTU (default: 9000, if their ports take that)"),
      CLI_TEXT("timeout", 0, &timeout, "TIME",
               "the time until a cut-off machine goes back (default: 120s)"),
      CLI_FLAG("verbose", &o.verbose, "show all that root would run and write"),
      POPT_TABLEEND};
  cli_parse(argc, argv, options, 0, 0);
  if (!count)
    cli_exit(EXIT_USAGE, "say how many machines there are, with -n");
  if (o.undoes && (o.applies || o.subnet || mtu || timeout || o.verbose))
    cli_exit(EXIT_USAGE, "--undo takes everything back, and goes only with -n and --hosts");
  int machines = (int)cli_number("-n", count, o.undoes ? 1 : 2, MOST_MACHINES);
  o.mtu = mtu ? (int)cli_number("--mtu", mtu, SHORTEST_MTU, 65535) : 0;
  o.patience = read_patience(timeout);
  if (o.subnet && subnet_room(subnet_option(o.subnet)) < machines)
    cli_exit(EXIT_USAGE, "--subnet has no room for %d machines", machines);
  if (sodium_init() < 0)
    cli_exit(EXIT_FAILED, "cannot get random bytes");

  if (getenv("SUDO_USER") && geteuid() == 0)
    fputs("rondo setup: under sudo, ssh has root's keys and not yours. Run this command without "
          "sudo.\n",
          stderr);

  static struct cluster cluster;
  cluster_open(&cluster, machines, hosts);
  (o.undoes ? undo : set_up)(&cluster, &o);
  login_set_close(&cluster.logins);
  return 0;
}

const struct command setup_command = {
    .name = "setup",
    .summary = "Show, make or take back the machines' lasting settings for their cables",
    .description =
        "Prepares the cables' ports and the firewall, and gives each machine an address\n"
        "and a name. Without --apply, it only shows what it would change: + marks a new\n"
        "step, ~ a step that is made again, and - a step that is taken back.\n",
    .usage = "-n N [--apply | --undo] [OPTION...]",
    .example = "-n 4 --apply",
    .run = run,
};
