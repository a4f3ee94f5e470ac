/* From the options to a location for each rank. */
#include "remote.h"

#include "cli/cabling.h"
#include "cli/home.h"
#include "cli/login/find_machines.h"
#include "cli/login/install.h"
#include "cli/login/port_advice.h"
#include "job_variables.h"

#include <string.h>

static void open_by_cables(struct remote *r, const struct remote_options *o,
                           struct login **rank_logins) {
  int slots = o->per_host ? (int)cli_number("--per-host", o->per_host, 1, MOST_RANKS) : 1;
  r->ranks = (int)cli_number("-n", o->ranks, 1, MOST_RANKS);
  if (r->ranks % slots != 0)
    cli_exit(EXIT_USAGE, "-n counts all the ranks, so it must be a multiple of --per-host");
  struct texts named = remote_read_hosts(o->hosts);
  login_set_open(&r->logins);
  find_machines_by_cables(&r->logins, r->ranks / slots, &named);
  for (int i = 0; i < r->ranks; i++)
    rank_logins[i] = r->logins.members[i / slots];
}

static rondo_topology *read_cluster(const struct remote_options *o) {
  if (!cli_is_file(o->file))
    cli_exit(EXIT_USAGE,
             "-t takes a cluster file here. Give -n instead, and the shape is found "
             "from the cables; or rehearse %s on this machine with rondo run",
             o->file);
  if (o->hosts || o->per_host)
    cli_exit(EXIT_USAGE, "a cluster file says where each rank runs, so %s goes only with -n",
             o->hosts ? "--hosts" : "--per-host");
  rondo_topology *cluster = cli_topology(o->file);
  if (cabling_is_design(cluster))
    cli_exit(EXIT_USAGE, "%s has no addresses. Give -n instead, and the cables are found", o->file);
  int nodes = rondo_topology_nodes(cluster);
  if (nodes > MOST_RANKS)
    cli_exit(EXIT_USAGE, "%s has %d nodes; a job's limit is %d", o->file, nodes, MOST_RANKS);
  return cluster;
}

static struct login *reach_one(struct login_set *set, const struct remote_options *o) {
  if (!is_ssh_destination(o->until_host))
    cli_exit(EXIT_USAGE, "'%s' is not a valid host name or address", o->until_host);
  struct texts named = remote_read_hosts(o->hosts);
  rondo_topology *cluster = o->file ? read_cluster(o) : NULL;
  login_set_open(set);
  struct login *l = cluster ? find_machine_in_file(set, cluster, o->until_host)
                            : find_machine_named(set, o->until_host, &named);
  rondo_topology_free(cluster);
  return l;
}

static void open_until_host(struct remote *r, const struct remote_options *o,
                            struct login **rank_logins) {
  reach_one(&r->logins, o);
  r->ranks = r->logins.member_count;
  for (int i = 0; i < r->ranks; i++)
    rank_logins[i] = r->logins.members[i];
}

static rondo_topology *open_by_file(struct remote *r, const struct remote_options *o,
                                    struct login **rank_logins) {
  rondo_topology *cluster = read_cluster(o);
  r->ranks = rondo_topology_nodes(cluster);
  if (o->ranks && cli_number("-n", o->ranks, 1, MOST_RANKS) != r->ranks)
    cli_exit(EXIT_USAGE, "%s has %d nodes, but -n asks for %s ranks", o->file, r->ranks, o->ranks);
  login_set_open(&r->logins);
  find_machines_by_file(&r->logins, cluster, rank_logins);
  return cluster;
}

static void make_locations(struct remote *r, struct login **rank_logins, bool knows_ranks) {
  r->locations = lasting_alloc(r->ranks, sizeof *r->locations);
  for (int i = 0; i < r->ranks; i++) {
    struct rank_location *location = &r->locations[i];
    *location = (struct rank_location){rank_logins[i], .rank = knows_ranks ? i : -1};
    for (int other = 0; other < r->ranks; other++) {
      location->slot += rank_logins[other] == rank_logins[i] && other < i;
      location->slots += rank_logins[other] == rank_logins[i];
    }
  }
}

static void show_ways(const struct login_set *set) {
  for (int i = 0; i < set->member_count; i++)
    fprintf(stderr, "rondo %s: reached %s (%s)\n", cli_command->name,
            login_path(set->members[i], login_name(set->here)),
            set->members[i]->address ? set->members[i]->address : "this machine");
}

struct login *remote_open_one(struct login_set *set, const struct remote_options *options) {
  set->install_line = install_line(options);
  struct login *l = reach_one(set, options);
  if (options->verbose)
    show_ways(set);
  return l;
}

void remote_open(struct remote *r, const struct remote_options *options) {
  struct login_set *set = &r->logins;
  struct login *rank_logins[MOST_RANKS] = {0};
  rondo_topology *cluster = NULL;
  set->install_line = install_line(options);
  if (options->file)
    cluster = open_by_file(r, options, rank_logins);
  else if (options->ranks)
    open_by_cables(r, options, rank_logins);
  else if (options->until_host)
    open_until_host(r, options, rank_logins);
  else
    cli_exit(EXIT_USAGE, "say how many ranks there are with -n, or name a cluster file with -t");
  login_set_stop_logins(set);
  if (options->verbose)
    show_ways(set);
  const char *advice = advise_on_dhcp(set);
  if (*advice)
    fprintf(stderr, "rondo %s: %s", cli_command->name, advice);
  if (cluster)
    set->cluster_file = cabling_text(cluster, 0);
  make_locations(r, rank_logins, cluster);
  r->variables = job_variables(r->ranks, options->hosts);
  /* Discovery gives rank 0 to this machine. */
  texts_add(&r->variables, text_format("RONDO_LAUNCH_MACHINE=%s",
                                       inventory_text(set->here->inventory, "identity")));
  rondo_topology_free(cluster);
}

void remote_translate_home(struct remote *r) {
  if (home_folder())
    texts_add(&r->variables, text_format(LAUNCHERS_HOME "=%s", home_folder()));
}

static void discover_ranks(struct remote *r) {
  struct byte_queue *answers = lasting_alloc(r->ranks, sizeof *answers);
  struct texts variables = r->variables;
  r->variables = (struct texts){0};
  texts_add_all(&r->variables, variables.items);
  texts_add(&r->variables, fresh_secret()); /* so that the job believes no hello from this */
  const char *const command[] = {"rondo", "agent", "--rank", NULL};
  int status = remote_run(r, &(struct remote_job){command, .answers = answers});
  r->variables = variables;
  if (status != 0) {
    login_set_close(&r->logins);
    cli_exit(status, "the machines were reached, but the job did not start");
  }
  for (int i = 0; i < r->ranks; i++) {
    const char *answer =
        text_format("%.*s", (int)queue_length(&answers[i]), queue_front(&answers[i]));
    r->locations[i].rank = (int)cli_number("a rank", text_before(answer, '\n'), 0, r->ranks - 1);
  }
}

const struct rank_location *remote_location_of(const struct remote *r, int rank) {
  for (const struct rank_location *location = r->locations; location < r->locations + r->ranks;
       location++)
    if (location->rank == rank)
      return location;
  cli_exit(EXIT_FAILED, "discovery gave rank %d to no machine", rank);
}

static void number_machines(struct remote *r) {
  for (int rank = 0; rank < r->ranks; rank++) {
    const struct rank_location *first = remote_location_of(r, rank);
    if (first->slot > 0)
      continue;
    for (struct rank_location *location = r->locations; location < r->locations + r->ranks;
         location++)
      if (location->login == first->login)
        location->machine = r->machines;
    r->machines++;
  }
}

/* The user's program comes next, and may take any time to join. */
void remote_learn_ranks(struct remote *r) {
  bool needs_discovery = r->locations[0].rank < 0;
  if (needs_discovery)
    discover_ranks(r);
  texts_add(&r->variables,
            needs_discovery ? "RONDO_LAUNCH_STAGE=discovered" : "RONDO_LAUNCH_STAGE");
  number_machines(r);
}
