#include "job_variables.h"

#include "cli/cli.h"
#include "cli/home.h"

#include <fnmatch.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

enum { SECRET_BYTES = 32, JOB_NAME_BYTES = 8 };

/* What says which job a process is in. Any that this shell or a login has is about another. */
static const char *const variables_of_a_job[] = {
    /* its ranks */
    "RONDO_RANK", "RONDO_SIZE", "RONDO_LOCAL_RANK", "RONDO_LOCAL_SIZE", "RANK", "WORLD_SIZE",
    "RONDO_REJOIN",
    /* its machines */
    "RONDO_CLUSTER", "RONDO_HOSTFILE", "RONDO_TOPOLOGY", "RONDO_HOST", "RONDO_LOCAL",
    "RONDO_LOGIN_ADDRESS", "RONDO_LOGIN_BY_CABLE", LAUNCHERS_HOME,
    /* its name and its secret */
    "RONDO_SECRET", "RONDO_SECRET_FILE", "RONDO_INSECURE", "RONDO_JOB", "RONDO_RUN", NULL};

/* These would be untrue on another machine, so they stay here. */
static const char *const variables_of_a_login[] = {
    /* the account and the shell */
    "HOME", "USER", "USERNAME", "LOGNAME", "MAIL", "SHELL", "SHLVL", "PWD", "OLDPWD", "_", "SUDO_*",
    /* the machine */
    "HOST", "HOSTNAME", "HOSTTYPE", "MACHTYPE", "OSTYPE", "VLLM_HOST_IP",
    /* the session */
    "SSH_*", "XDG_RUNTIME_DIR", "XDG_SESSION_*", "XDG_SEAT*", "XDG_VTNR", "DBUS_*", "DISPLAY",
    "WAYLAND_DISPLAY", "XAUTHORITY", "TMUX", "TMUX_PANE", "STY", "GPG_TTY", "KRB5CCNAME",
    /* whatever has started the launcher */
    "INVOCATION_ID", "JOURNAL_STREAM", "NOTIFY_SOCKET", "SLURM*", "PMI_*", "PMIX_*",
    "OMPI_COMM_WORLD_*", NULL};

/* These name devices and disks. Machines are often alike, but one that has its own value knows
 * best.
 */
static const char *const variables_of_hardware[] = {"*_SOCKET_IFNAME",
                                                    "*_VISIBLE_DEVICES",
                                                    "NCCL_IB_HCA",
                                                    "NCCL_IB_GID_INDEX",
                                                    "UCX_NET_DEVICES",
                                                    "TMPDIR",
                                                    NULL};

static const char *random_text(size_t bytes) {
  unsigned char random[SECRET_BYTES];
  randombytes_buf(random, bytes);
  return sodium_bin2hex(lasting_alloc(2 * bytes + 1, 1), 2 * bytes + 1, random, bytes);
}

const char *fresh_secret(void) { return text_format("RONDO_SECRET=%s", random_text(SECRET_BYTES)); }

static bool matches(const char *name, const char *const *patterns) {
  for (; *patterns; patterns++)
    if (!fnmatch(*patterns, name, 0))
      return true;
  return false;
}

const char *with_full_path(const char *setting) {
  const char *start = "RONDO_PROFILE=";
  const char *path = text_starts_with(setting, start) ? setting + strlen(start) : "";
  return *path && *path != '/' ? text_format("%s%s/%s", start, working_folder(), path) : setting;
}

static void pass_on(struct texts *list, const char *setting) {
  const char *name = text_before(setting, '='), *rest = setting + strlen(name);
  if (!*name || !*rest || matches(name, variables_of_a_login))
    return;
  texts_add(list,
            matches(name, variables_of_hardware) ? text_format("%s?%s", name, rest) : setting);
}

struct texts job_variables(int ranks, bool names_hosts) {
  if (sodium_init() < 0)
    cli_exit(EXIT_FAILED, "cannot get random bytes for a secret");
  struct texts list = {0}, *v = &list;
  texts_add(v, "PYTHONUNBUFFERED=1"); /* or a pipe would hold its output back */
  for (char **setting = environ; *setting; setting++)
    pass_on(v, with_full_path(*setting));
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
