/* rondo cp: copies from one machine to all or to one, or fetches from each in turn. */
#include "cli/login/machine_names.h"
#include "copy_job.h"
#include "notices.h"
#include "operands.h"

#include <string.h>
#include <unistd.h>

struct cp {
  struct operand source, destination;
  int follows_links, uses_gitignore, is_recursive;
  bool has_more; /* than one source, or one on all machines */
  struct remote remote;
};

static bool names_one(struct operand o) { return o.machine && !operand_names_all(o); }

/* A copy from another machine comes to this one, unless the destination says otherwise. */
static bool goes_to_all(const struct cp *cp) {
  return operand_names_all(cp->destination) || (!cp->source.machine && !cp->destination.machine);
}

/* Its name, if the copy concerns one machine beside this. Then -n may be left out. */
static const char *only_other_machine(const struct cp *cp) {
  if (names_one(cp->source) && !cp->destination.machine)
    return cp->source.machine;
  return !cp->source.machine && names_one(cp->destination) ? cp->destination.machine : NULL;
}

/* ---- Before any login ---- */

static void check_local_source(const struct cp *cp) {
  const char *path = cp->source.path;
  struct file_info info;
  if (!file_stat(path, &info) || access(path, R_OK))
    cli_exit(EXIT_USAGE, "cannot read %s: %m", path);
  if (!S_ISREG(info.mode) && !S_ISDIR(info.mode))
    cli_exit(EXIT_USAGE, "%s is not a file, a folder or a link", path);
  if (goes_to_all(cp) && copy_is_inside_source(operands_resolve(cp->source, cp->destination)))
    cli_exit(EXIT_USAGE, "cannot copy %s into itself", path);
}

static void check_operands(const struct cp *cp) {
  if (operand_names_all(cp->source) && goes_to_all(cp))
    cli_exit(EXIT_USAGE,
             "a copy from all machines must go to one machine; name a single destination");
  if (cp->source.machine)
    operands_resolve(cp->source, cp->destination);
  else
    check_local_source(cp);
}

/* ---- Machines ---- */

/* The one that is named, or else this one. */
static const struct login *find_machine(struct cp *cp, struct operand o) {
  struct login_set *set = &cp->remote.logins;
  const struct login *called = o.machine ? member_called(set, o.machine) : set->here;
  if (called && login_set_find(set, called))
    return called;
  if (called)
    login_set_fail(set, "this machine is not in the cluster file; copy from one that is\n");
  struct texts names = {0};
  for (int i = 0; i < set->member_count; i++)
    texts_add(&names, login_name(set->members[i]));
  login_set_fail(set, text_format("no machine is called %s; there are %s\n"
                                  "  For a file with a colon in its name, start with ./\n",
                                  o.machine, texts_join(&names, ", ")));
}

/* ---- Copying ---- */

/* As the machine that got it has it, or else as the source's does. */
static const char *place_of_copy(const struct copy_job *job) {
  const char *place = copy_job_report(job, job->to ? job->to : job->from)->place;
  return place ? place : job->destination;
}

static json_t *summarize(const struct copy_job *job) {
  const struct remote *r = job->remote;
  const char *text = copy_job_report(job, job->from)->summary;
  json_t *figures = text ? json_loads(text, 0, NULL) : NULL;
  if (!figures) /* the root's agent was killed with them in hand */
    return NULL;
  json_t *summary =
      json_pack("{s:o?,s:o?,s:i}", "from", json_string(login_name(job->from)), "destination",
                json_string(place_of_copy(job)), "machines", job->to ? 1 : r->logins.member_count);
  json_object_update(summary, figures);
  json_decref(figures);
  json_object_set_new(summary, "extras",
                      job->uses_gitignore ? json_null() : notice_of_extras_json(r, job->reports));
  return summary;
}

static void print_line(const struct copy_job *job, const json_t *summary) {
  int machines = job->remote->logins.member_count;
  json_int_t files = json_integer_value(json_object_get(summary, "files"));
  double sent = json_number_value(json_object_get(summary, "sent_bytes"));
  double seconds = json_number_value(json_object_get(summary, "time_s"));
  printf("%s is on %s: %" JSON_INTEGER_FORMAT " file%s, %s; sent %s in %s, %s; checksum %s\n",
         place_of_copy(job),
         job->to ? login_name(job->to)
                 : text_format("%d machine%s", machines, machines == 1 ? "" : "s"),
         files, files == 1 ? "" : "s",
         cli_size(json_number_value(json_object_get(summary, "bytes"))).text, cli_size(sent).text,
         cli_time(seconds).text, cli_rate(sent / seconds).text,
         json_string_value(json_object_get(summary, "checksum")));
  fflush(stdout);
}

/* Returns an exit status. Adds the summary of a copy that was made. */
static int copy(struct cp *cp, const struct login *from, struct copy_paths paths,
                json_t *summaries) {
  struct copy_job job = {
      .remote = &cp->remote,
      .from = from,
      .to = goes_to_all(cp) ? NULL : find_machine(cp, cp->destination),
      .source = paths.source,
      .destination = paths.destination,
      .name = paths.name,
      .follows_links = cp->follows_links,
      .uses_gitignore = cp->uses_gitignore,
      .shows_progress = !cli_json,
  };
  int status = copy_job_run(&job);
  json_t *summary = status == 0 ? summarize(&job) : NULL;
  if (!summary)
    return status;
  fputs(copy_job_report(&job, from)->links, stderr);
  fputs(notice_of_extras(job.remote, job.reports), stderr);
  if (!cli_json)
    print_line(&job, summary);
  json_array_append_new(summaries, summary);
  return cp->has_more ? job.late_status : 0; /* so that no more are begun */
}

static void check_names_differ(struct login_set *set) {
  struct texts names = {0};
  for (int i = 0; i < set->member_count; i++) {
    const char *name = login_name(set->members[i]);
    if (texts_has(&names, name))
      login_set_fail(set, text_format("two machines are named %s\n", name));
    if (!text_is_plain(name) || *name == '.')
      login_set_fail(set, text_format("a machine's name, '%s', cannot be a folder's\n", name));
    texts_add(&names, name);
  }
}

/* A machine that lacks the source, or cannot read it, does not keep the others' from coming. */
static int fetch_from_all(struct cp *cp, json_t *summaries) {
  struct login_set *set = &cp->remote.logins;
  bool comes_here = find_machine(cp, cp->destination) == set->here;
  check_names_differ(set);
  int status = 0;
  for (int i = 0; i < set->member_count; i++) {
    const struct login *from = set->members[i];
    struct copy_paths paths = operands_resolve_part(cp->source, cp->destination, login_name(from));
    if (comes_here && from == set->here && copy_is_inside_source(paths)) {
      fprintf(stderr, "rondo cp: this machine's own files stay where they are, in %s\n",
              paths.source);
      continue;
    }
    int own = copy(cp, from, paths, summaries);
    if (own != 0 && own != EXIT_USAGE)
      return own;
    status = own ? EXIT_FAILED : status;
  }
  return status;
}

static int copy_source(struct cp *cp, json_t *summaries) {
  if (operand_names_all(cp->source))
    return fetch_from_all(cp, summaries);
  return copy(cp, find_machine(cp, cp->source), operands_resolve(cp->source, cp->destination),
              summaries);
}

static int run(int argc, const char **argv) {
  static struct cp cp;
  struct remote_options where = {0};
  const struct poptOption options[] = {
      REMOTE_OPTIONS(&where, "the number of machines, which are found by cable"),
      {"dereference", 'L', POPT_ARG_NONE, &cp.follows_links, 0,
       "follow symbolic links, and copy their targets", NULL},
      CLI_FLAG("gitignore", &cp.uses_gitignore, "leave out .git and what git ignores"),
      {"recursive", 'r', POPT_ARG_NONE, &cp.is_recursive, 0,
       "has no effect, since a folder is always copied whole", NULL},
      CLI_JSON,
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, argc);
  int sources = words.count - 1;
  cp.destination = operand_read("destination", words.items[sources]);
  if (sources > 1)
    cp.destination.path = path_join(cp.destination.path, "");
  for (int i = 0; i < sources; i++) {
    cp.source = operand_read("source", words.items[i]);
    check_operands(&cp);
    where.until_host = where.until_host ? where.until_host : only_other_machine(&cp);
  }
  cp.has_more = sources > 1 || operand_names_all(cp.source);

  remote_open(&cp.remote, &where);
  json_t *summaries = json_array();
  int status = 0;
  for (int i = 0; i < sources && status == 0; i++) {
    cp.source = operand_read("source", words.items[i]);
    status = copy_source(&cp, summaries);
  }
  if (cp.has_more)
    cli_print_json(json_pack("{s:O}", "copies", summaries));
  else if (json_array_size(summaries) > 0)
    cli_print_json(json_incref(json_array_get(summaries, 0)));
  json_decref(summaries);
  login_set_close(&cp.remote.logins);
  return status;
}

const struct command cp_command = {
    .name = "cp",
    .summary = "Copy files to or from the machines over the cables, sending only the changes",
    .description = "Copies files or folders from this machine to all the machines, and sends only\n"
                   "the parts that differ. As with scp, HOST:PATH is a path on one machine. A\n"
                   "destination that ends with / is a folder to copy into. After an interruption,\n"
                   "run the same command again to resume.\n",
    .usage = "[-n N | -t FILE] [OPTION...] [HOST:]SOURCE... [HOST:]DESTINATION",
    .example = "-n 4 models/llama models/llama",
    .run = run,
};
