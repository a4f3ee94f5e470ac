#include "job_variables.h"

#include "cli/cli.h"

#include <sodium.h>
#include <unistd.h>

enum { SECRET_BYTES = 32, JOB_NAME_BYTES = 8 };

/* What says which job a process is in. Any that this shell or a login has is about another. */
static const char *const variables_of_a_job[] = {
    "RONDO_RANK",    "RONDO_SIZE",     "RONDO_LOCAL_RANK",    "RONDO_LOCAL_SIZE",
    "RONDO_CLUSTER", "RONDO_HOSTFILE", "RONDO_TOPOLOGY",      "RONDO_HOST",
    "RONDO_LOCAL",   "RONDO_SECRET",   "RONDO_SECRET_FILE",   "RONDO_INSECURE",
    "RONDO_JOB",     "RONDO_RUN",      "RONDO_LOGIN_ADDRESS", "RONDO_LOGIN_BY_CABLE",
    "RONDO_REJOIN",  "RANK",           "WORLD_SIZE",          NULL};

static const char *random_text(size_t bytes) {
  unsigned char random[SECRET_BYTES];
  randombytes_buf(random, bytes);
  return sodium_bin2hex(lasting_alloc(2 * bytes + 1, 1), 2 * bytes + 1, random, bytes);
}

const char *fresh_secret(void) { return text_format("RONDO_SECRET=%s", random_text(SECRET_BYTES)); }

static bool is_passed_on(const char *setting) {
  static const char *const starts[] = {"RONDO_", "PATH=", "LD_LIBRARY_PATH=", "PYTHONPATH="};
  for (size_t i = 0; i < COUNT_OF(starts); i++)
    if (text_starts_with(setting, starts[i]))
      return true;
  return false;
}

struct texts job_variables(int ranks, bool names_hosts) {
  if (sodium_init() < 0)
    cli_exit(EXIT_FAILED, "cannot get random bytes for a secret");
  struct texts list = {0}, *v = &list;
  texts_add(v, "PYTHONUNBUFFERED=1"); /* or a pipe would hold its output back */
  for (char **setting = environ; *setting; setting++)
    if (is_passed_on(*setting))
      texts_add(v, *setting);
  texts_add_all(v, variables_of_a_job);
  const char *job = text_format("launch-%s", random_text(JOB_NAME_BYTES));
  texts_add(v, "RONDO_CLUSTER=auto"); /* an agent that has a cluster file names that */
  texts_add(v, text_format("RONDO_SIZE=%d", ranks));
  texts_add(v, fresh_secret());
  texts_add(v, text_format("RONDO_JOB=%s", job));
  texts_add(v, text_format("RONDO_RUN=%s", job));
  texts_add(v, "RONDO_LAUNCH_STAGE=started"); /* see join/settings/warnings.h */
  if (!names_hosts)
    texts_add(v, "RONDO_LOGIN_BY_CABLE=1");
  return list;
}
