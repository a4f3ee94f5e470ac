#include "reports.h"

#include "cli/cli.h"
#include "cli/copy/progress.h"
#include "server_names.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define BY_LAYERS                                                                             \
  "To split the model by layers, over the same connections, add `-sm layer` to the client's " \
  "options"

enum { SHORTEST_COMMIT = 7 };

/* A build from a source archive knows no commit. */
static bool is_same_build(const struct server_report *a, const struct server_report *b) {
  bool knows_commits = strcmp(a->commit, "unknown") != 0 && strcmp(b->commit, "unknown") != 0;
  return !strcmp(a->version, b->version) &&
         !(knows_commits && strncmp(a->commit, b->commit, SHORTEST_COMMIT) != 0);
}

static const char *describe_build(const struct server_report *servers, int count, int rank) {
  return text_format("%s has ggml %s (%s)", server_name(servers, count, rank),
                     servers[rank].version, servers[rank].commit);
}

/* Two builds may number their operations differently, and llama.cpp does not always notice. */
const char *servers_objection(const struct server_report *servers, int count, bool splits_tensors) {
  for (int rank = 0; rank < count; rank++) {
    for (int other = 0; other < rank; other++)
      if (!is_same_build(&servers[other], &servers[rank]))
        return text_format("%s, but %s. Every machine needs the same version of llama.cpp",
                           describe_build(servers, count, other),
                           describe_build(servers, count, rank));
    if (splits_tensors && !servers[rank].has_hook)
      return text_format("%s, whose server has no hook for a communicator "
                         "(ggml_backend_comm_init_rank). A tensor split needs a newer llama.cpp.\n"
                         "  " BY_LAYERS,
                         describe_build(servers, count, rank));
  }
  return NULL;
}

static int servers_on_host(const struct server_report *servers, int count, const char *host) {
  int found = 0;
  for (int rank = 0; rank < count; rank++)
    found += !strcmp(servers[rank].host, host);
  return found;
}

void show_servers(const struct server_report *servers, int count, bool splits_tensors) {
  struct texts devices = {0}, remarks = {0};
  for (const struct server_report *s = servers; s < servers + count; s++) {
    texts_add(&devices, text_format("%s on %s", s->device, s->host));
    if (s->device_count > servers_on_host(servers, count, s->host))
      texts_add_once(
          &remarks, text_format("rondo llama: %s has %d devices, and a server uses one; --per-host "
                                "starts more servers, and --device chooses\n",
                                s->host, s->device_count));
  }
  fprintf(stderr, "rondo llama: %s %s\n%s",
          splits_tensors ? "splitting tensors over" : "running on", texts_join(&devices, ", "),
          texts_join(&remarks, ""));
}

void show_load(struct load_display *shown, const struct load_report *load) {
  if (!shown->began) {
    shown->began = clock_now();
    progress_begin(isatty(STDERR_FILENO) ? PROGRESS_ON_ONE_LINE : PROGRESS_LINES, "loaded",
                   load->expected);
  }
  progress_add(load->done - shown->done);
  shown->done = load->done;
  if (!load->is_over)
    return;
  progress_end();
  fprintf(stderr, "rondo llama: sent %s of weights in %.2f s%s\n",
          cli_size(load->done - load->kept).text, clock_now() - shown->began,
          load->kept ? text_format("; the other machines had kept %s", cli_size(load->kept).text)
                     : "");
  *shown = (struct load_display){0};
}

static const char *per_token(const struct allreduce_tally *t, double total,
                             void (*format)(double, char *, size_t)) {
  return t->tokens ? text_format("%s", cli_label(format, total / (double)t->tokens).text) : "-";
}

static void format_count(double count, char *text, size_t room) {
  snprintf(text, room, "%.4g", count);
}

void show_tallies(const struct server_report *servers, int count) {
  static const char *const passes[PASS_KINDS] = {"generated", "in batches"};
  int width = (int)strlen("Machine");
  uint64_t calls = 0;
  for (int rank = 0; rank < count; rank++) {
    width = MAX(width, (int)strlen(server_name(servers, count, rank)));
    for (int pass = 0; pass < PASS_KINDS; pass++)
      calls += servers[rank].tallies[pass].calls;
  }
  if (calls == 0) {
    fputs("rondo llama: the servers made no allreduce; only a tensor split has any\n", stderr);
    return;
  }
  fprintf(stderr,
          "rondo llama: these are the allreduces for each token. Their time includes waiting for "
          "the slowest server.\n%-*s  %18s  %10s  %10s  %10s\n",
          width, "Machine", "Tokens", "Allreduces", "Bytes", "Time");
  for (int pass = 0; pass < PASS_KINDS; pass++) {
    for (int rank = 0; rank < count; rank++) {
      const struct allreduce_tally *t = &servers[rank].tallies[pass];
      if (t->calls > 0)
        fprintf(stderr, "%-*s  %7" PRIu64 " %-10s  %10s  %10s  %10s\n", width,
                server_name(servers, count, rank), t->tokens, passes[pass],
                per_token(t, (double)t->calls, format_count),
                per_token(t, (double)t->bytes, rondo_format_size),
                per_token(t, t->seconds, rondo_format_time));
    }
  }
}

const char *explain_lack_of_memory(const char *server) {
  return text_format(
      "rondo llama: the server on %s has too little memory for its share.\n"
      "  Give the client a smaller context with -c, or use a smaller model or more machines.\n",
      server);
}

/* An assertion says only that some tensor did not divide as the split expects. */
const char *explain_refusal(const char *words_of_llama_cpp, int count) {
  bool is_assertion = strstr(words_of_llama_cpp, "ggml-backend-meta");
  return text_format(
      "rondo llama: llama.cpp refuses to split this model's tensors over %d servers:\n"
      "  | %s\n%s  " BY_LAYERS ".\n",
      count, words_of_llama_cpp,
      is_assertion
          ? "  Another number of servers may work. An option such as -nkvo can also be the cause.\n"
          : "");
}
