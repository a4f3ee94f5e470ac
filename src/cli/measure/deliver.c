/* rondo deliver: a reliable message among real processes, some of which have just failed.
 *
 * The sender stops those ranks itself, sends, and then collects a receipt from each receiver. */
#include "cli/local/local_job.h"
#include "cli/process.h"

#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

enum { EVERYONE = -1, A_COPY_ON_EACH_PATH = -1, PAUSE_US = 1000 };

struct delivery_test {
  int ranks, from, to, spare_paths;
  size_t bytes;
  bool is_to_fail[MOST_RANKS];
  int freezes;
  int *status; /* the sender's; shared, since the job's own is that of those ranks */
};

struct receipt {
  double arrived_at;
  int64_t is_intact;
};

static unsigned char byte_at(size_t index) { return (unsigned char)(index * 2654435761U >> 13); }

static bool is_receiver(const struct delivery_test *d, int rank) {
  return d->to == EVERYONE ? rank != d->from && !d->is_to_fail[rank] : rank == d->to;
}

static void signal_failing_ranks(const struct delivery_test *d, const int32_t *pids, int signal) {
  for (int rank = 0; rank < d->ranks; rank++)
    if (d->is_to_fail[rank])
      kill(pids[rank], signal);
  for (int rank = 0; rank < d->ranks; rank++)
    while (d->is_to_fail[rank] && process_is_running(pids[rank]))
      usleep(PAUSE_US);
}

static rondo_status send_message(const struct delivery_test *d, rondo_comm *comm,
                                 unsigned char *message) {
  if (d->to == EVERYONE)
    return rondo_reliable_broadcast(comm, message, d->bytes, d->from);
  if (d->spare_paths == A_COPY_ON_EACH_PATH)
    return rondo_reliable_send(comm, message, d->bytes, d->to);
  return rondo_striped_send(comm, message, d->bytes, d->to, d->spare_paths);
}

/* `receipt` is NULL if none came, for the reason in the last error. */
static json_t *describe_result(int rank, const struct receipt *receipt, double sent_at) {
  if (!receipt || !receipt->is_intact)
    return json_pack("{s:i,s:b,s:s}", "rank", rank, "arrived", false, "error",
                     receipt ? "its bytes differ" : rondo_last_error());
  return json_pack("{s:i,s:b,s:f}", "rank", rank, "arrived", true, "time_s",
                   receipt->arrived_at - sent_at);
}

/* Returns whether the message arrived everywhere, and frees the results. */
static bool report(const struct delivery_test *d, json_t *results) {
  bool has_reached_all = true;
  size_t index;
  json_t *result;
  json_array_foreach(results, index, result) {
    int rank = (int)json_integer_value(json_object_get(result, "rank"));
    const char *error = json_string_value(json_object_get(result, "error"));
    has_reached_all &= !error;
    if (error && !cli_json)
      printf("rank %d did not get it: %s\n", rank, error);
    else if (!cli_json)
      printf("rank %d got all %s, intact, after %s\n", rank, cli_size(d->bytes).text,
             cli_time(json_real_value(json_object_get(result, "time_s"))).text);
  }
  cli_print_json(json_pack("{s:I,s:b,s:o}", "bytes", (json_int_t)d->bytes, "arrived",
                           has_reached_all, "receivers", results));
  return has_reached_all;
}

static void be_sender(const struct delivery_test *d, rondo_comm *comm, const int32_t *pids) {
  unsigned char *message = lasting_alloc(d->bytes + 1, 1);
  for (size_t i = 0; i < d->bytes; i++)
    message[i] = byte_at(i);
  signal_failing_ranks(d, pids, d->freezes ? SIGSTOP : SIGKILL);
  double sent_at = clock_now();
  bool is_sent = send_message(d, comm, message) == RONDO_OK;
  json_t *results = json_array();
  for (int rank = 0; rank < d->ranks; rank++) {
    if (!is_receiver(d, rank))
      continue;
    struct receipt receipt;
    bool has_receipt =
        is_sent && rondo_reliable_receive(comm, &receipt, sizeof receipt, rank, NULL) == RONDO_OK;
    json_array_append_new(results, describe_result(rank, has_receipt ? &receipt : NULL, sent_at));
  }
  if (d->freezes)
    signal_failing_ranks(d, pids, SIGKILL);
  bool has_reached_all = report(d, results);
  cli_close(stdout, "standard output");
  *d->status = has_reached_all ? 0 : EXIT_FAILED;
}

/* The sender reports any failure. */
static void be_receiver(const struct delivery_test *d, rondo_comm *comm) {
  unsigned char *message = lasting_alloc(d->bytes + 1, 1);
  size_t bytes = d->bytes;
  rondo_status status = d->to == EVERYONE
                            ? rondo_reliable_broadcast(comm, message, bytes, d->from)
                            : rondo_reliable_receive(comm, message, bytes, d->from, &bytes);
  struct receipt receipt = {clock_now(), bytes == d->bytes};
  for (size_t i = 0; i < d->bytes; i++)
    receipt.is_intact &= message[i] == byte_at(i);
  if (status == RONDO_OK)
    rondo_reliable_send(comm, &receipt, sizeof receipt, d->from);
}

static int rank_main(void *data) {
  const struct delivery_test *d = data;
  rondo_comm *comm;
  cli_check(rondo_init(NULL, &comm));
  int rank = rondo_rank(comm);
  int32_t pid = getpid(), pids[MOST_RANKS];
  /* Elsewhere this may end after the first failing rank has, and fail. */
  rondo_status gathered = rondo_gather(comm, &pid, pids, 1, RONDO_I32, d->from);
  if (rank == d->from) {
    cli_check(gathered);
    be_sender(d, comm, pids);
  } else if (is_receiver(d, rank)) {
    be_receiver(d, comm);
  } else if (d->is_to_fail[rank]) {
    rondo_reliable_receive(comm, NULL, 0, d->from, NULL); /* nothing comes */
  }
  rondo_finalize(comm); /* which relays for as long as the others need it */
  return 0;
}

static void read_failing_ranks(struct delivery_test *d, const char *list) {
  size_t count;
  uint64_t *failing = cli_numbers("a failed rank", list, d->ranks - 1, &count);
  for (size_t i = 0; i < count; i++)
    d->is_to_fail[failing[i]] = true;
  bool has_receiver = false;
  for (int rank = 0; rank < d->ranks; rank++)
    has_receiver |= is_receiver(d, rank) && !d->is_to_fail[rank];
  if (d->is_to_fail[d->from] || !has_receiver)
    cli_exit(EXIT_USAGE, "the sender and a receiver must be left among the ranks");
}

static int run(int argc, const char **argv) {
  struct delivery_test d = {.spare_paths = A_COPY_ON_EACH_PATH};
  struct local_job local = {.policy.keep_going = true};
  const char *failed = NULL, *spare = NULL, *bytes = "1MiB";
  const struct poptOption options[] = {
      CLI_TOPOLOGY(&local.topology),
      CLI_TEXT("failed", 0, &failed, "RANKS", "the ranks to kill before sending, such as 3,5"),
      CLI_FLAG("freeze", &d.freezes,
               "suspend those ranks instead of killing them, so that their connections stay open"),
      CLI_TEXT("spare", 0, &spare, "S",
               "stripe the message over the paths so that S of them may fail (default: send a "
               "whole copy on each path)"),
      CLI_TEXT("bytes", 0, &bytes, "SIZE", "the size of the message (default: 1MiB)"),
      CLI_JSON,
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, 2);
  d.ranks = cli_count_ranks(local.topology);
  d.from = (int)cli_number("FROM", words.items[0], 0, d.ranks - 1);
  bool is_broadcast = strcasecmp(words.items[1], "all") == 0;
  d.to = is_broadcast ? EVERYONE : (int)cli_number("TO", words.items[1], 0, d.ranks - 1);
  if (d.to == d.from)
    cli_exit(EXIT_USAGE, "FROM and TO must be two different ranks");
  if (spare && is_broadcast)
    cli_exit(EXIT_USAGE, "a broadcast puts a copy on every cable, so it takes no --spare");
  if (spare)
    d.spare_paths = (int)cli_number("--spare", spare, 0, MOST_RANKS);
  cli_check(rondo_parse_size(bytes, &d.bytes));
  if (d.bytes > UINT32_MAX)
    cli_exit(EXIT_USAGE, "a reliable message must be under 4 GiB, and not %s", bytes);
  if (failed && *failed)
    read_failing_ranks(&d, failed);
  else if (d.freezes)
    cli_exit(EXIT_USAGE, "--freeze goes with --failed");
  cli_check(rondo_options_from_environment(&(rondo_options){.size = sizeof(rondo_options)}));

  d.status =
      mmap(NULL, sizeof *d.status, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (d.status == MAP_FAILED)
    cli_exit(EXIT_FAILED, "out of memory");
  *d.status = EXIT_FAILED;
  local_job_run(&local, rank_main, &d);
  return *d.status;
}

const struct command deliver_command = {
    .name = "deliver",
    .summary = "Kill some local ranks, and send a message past them",
    .description =
        "Starts a process for each node on this machine, kills those that you name, and\n"
        "sends a reliable message from FROM to TO, or broadcasts it to all. The exit\n"
        "status is 1 unless every receiver got every byte.\n",
    .usage = "-t TOPOLOGY FROM (TO | all) [OPTION...]",
    .example = "-t hyperring:12 0 5 --failed 1,2,4,8,10",
    .run = run,
};
