#include "join/settings/summary.h"

#include "base/util.h"
#include "source_digest.h"

#include <string.h>

enum { LONGEST_QUOTE = 200 };

static const char job_label[] = "\njob: ";

struct job_summary summary_of(const char *text) {
  struct job_summary summary = {.text = text};
  crypto_generichash(summary.digest, sizeof summary.digest, (const void *)text, strlen(text), NULL,
                     0);
  return summary;
}

const char *summary_build_line(void) {
  return "rondo: " RONDO_VERSION_TEXT ", build " SOURCE_DIGEST;
}

void summary_print_opening(const char *identity, FILE *out) {
  fputs(summary_build_line(), out);
  fputs(job_label, out);
  for (const char *c = identity; *c; c++)
    if (*c == '\n')
      fputs("\\n", out);
    else
      fputc(*c, out);
  fputc('\n', out);
}

static int quoted_length(const char *line) { return (int)MIN(strcspn(line, "\n"), LONGEST_QUOTE); }

/* The rest of the second line, or NULL. */
static const char *find_identity(const char *text) {
  const char *end = text + strcspn(text, "\n");
  return strncmp(end, job_label, strlen(job_label)) == 0 ? end + strlen(job_label) : NULL;
}

int summary_opening_length(const char *text) {
  const char *identity = find_identity(text);
  return (int)(identity + strcspn(identity, "\n") + 1 - text);
}

struct job_name summary_job_name(const char *text) {
  struct job_name name = {"with no name"};
  const char *identity = find_identity(text);
  if (identity && quoted_length(identity) > 0)
    snprintf(name.text, sizeof name.text, "'%.*s'",
             MIN(quoted_length(identity), (int)(sizeof name.text - sizeof "''")), identity);
  return name;
}

bool summaries_are_of_two_jobs(const char *ours, const char *theirs) {
  const char *a = find_identity(ours), *b = find_identity(theirs);
  return a && b && strncmp(a, b, strcspn(a, "\n") + 1) != 0;
}

rondo_status summaries_name_difference(int rank, const char *ours, int peer, const char *theirs) {
  size_t line = 0;
  for (size_t i = 0; ours[i] && ours[i] == theirs[i]; i++)
    if (ours[i] == '\n')
      line = i + 1;
  return FAIL(RONDO_MISMATCH, "ranks %d and %d %s: rank %d has '%.*s' where rank %d has '%.*s'",
              rank, peer,
              line == 0 ? "run different builds of rondo, which may plan differently; install the "
                          "same one for both"
                        : "read different clusters or settings",
              rank, quoted_length(ours + line), ours + line, peer, quoted_length(theirs + line),
              theirs + line);
}
