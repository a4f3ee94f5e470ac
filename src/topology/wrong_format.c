#include "topology/wrong_format.h"

#include "base/text_file.h"
#include "base/util.h"
#include "topology/host_file.h"

#include <regex.h>
#include <string.h>
#include <sys/stat.h>

#define LINE "^[ \t]*"
#define JSON LINE "[[{][[:space:]]*[[{\"]"

/* The first pattern that is found anywhere in the file's start counts. */
static const struct other_format {
  const char *pattern, *what, *advice;
} other_formats[] = {
    {"\"cables\"[ \t]*:", "a cluster file", "give it as RONDO_CLUSTER"},
    {"\"(ssh|ips)\"[ \t]*:|" LINE "\\[[[:space:]]*\\[[[:space:]]*\"", "MLX's JSON host file",
     "write one address of each machine on a line of its own, in the same order"},
    {JSON, "JSON", "write one host a line"},
    {LINE "rank[ \t]+[0-9]+[ \t]*=", "an Open MPI rank file",
     "write each rank's host as host:1, a line each, in the order of the ranks"},
    {LINE "(NodeName|ClusterName|SlurmctldHost|PartitionName|SwitchName)=", "slurm.conf",
     "write just the nodes, as in n[01-04], or the output of scontrol show hostnames"},
    {LINE "(-np?|-host|--host|-H)[ \t]", "an application file for mpirun",
     "write just the hosts, as in host slots=2"},
    {LINE "[0-9]+([-,][0-9]+)*[ \t]+[./]", "a file for srun --multi-prog", "write one host a line"},
    {LINE "(HostName|IdentityFile|ProxyJump)[ \t]|" LINE "Host[ \t]+[^= \t\r\n]+[ \t\r]*$",
     "an ssh configuration or a Charm++ node list", "write just the hosts, one a line"},
    {"ansible_[a-z]+[=:]|" LINE "\\[[a-z_]+(:vars|:children)?][ \t\r]*$", "an Ansible inventory",
     "write just the hosts, one a line"},
    {"^---|" LINE "- |" LINE "[a-z_]+:([ \t]|\r?$)", "YAML", "write one host a line"},
    {LINE "[^ \t\r\n]+[ \t]+[0-9]+([ \t]|\r?$)", "a list of hosts and counts, as Grid Engine's",
     "write each as host slots=N"},
    {LINE "([0-9.]+|[0-9a-f]*:[0-9a-f:]+)[ \t]+[a-z][-a-z0-9.]*([ \t]+[a-z]|[ \t\r]*$)",
     "/etc/hosts", "write one address or name of each machine on a line, and nothing else"},
    {LINE "[^ \t\r\n]+:[0-9]{4,5}([, \t]|\r?$)", "a list of addresses with ports",
     "leave the ports out, and set RONDO_PORT if the default will not do"},
    {LINE "[^ \t\r\n]+([,;][^ \t\r\n]+)*[,;][0-9]+([,;]|\r?$)", "a table of hosts and counts",
     "write each as host slots=N, with no heading"},
};

static bool matches(const char *pattern, const char *text) {
  regex_t compiled;
  if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NEWLINE | REG_NOSUB))
    return false;
  bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
  regfree(&compiled);
  return found;
}

static const struct other_format *recognise(const char *text) {
  for (size_t i = 0; i < COUNT_OF(other_formats); i++)
    if (matches(other_formats[i].pattern, text))
      return &other_formats[i];
  return NULL;
}

rondo_status explain_bad_host_file(rondo_status status, const char *start_of_text) {
  const struct other_format *kind = status == RONDO_INVALID ? recognise(start_of_text) : NULL;
  if (kind)
    error_set("%s. This looks like %s, not a host file: %s", rondo_last_error(), kind->what,
              kind->advice);
  return status;
}

rondo_status explain_bad_cluster_file(rondo_status status, const char *path) {
  enum { LARGEST_READ_AGAIN = 1 << 16 };
  struct stat about; /* a pipe cannot be read twice */
  if (status != RONDO_INVALID || stat(path, &about) || !S_ISREG(about.st_mode))
    return status;
  char cause[ERROR_TEXT_SIZE];
  snprintf(cause, sizeof cause, "%s", rondo_last_error());

  SCOPED_POOL(pool);
  char *text;
  if (text_file_read(&pool, path, LARGEST_READ_AGAIN, &text) != RONDO_OK)
    return FAIL(status, "%s", cause);
  if (host_file_read(&pool, path, &(struct host_file){0}) == RONDO_OK)
    return FAIL(status,
                "%s. This looks like a host file, not a cluster file: give it as RONDO_HOSTFILE, "
                "with the shape in RONDO_TOPOLOGY",
                cause);
  text[strnlen(text, FORMAT_SAMPLE_SIZE)] = '\0';
  const struct other_format *kind = recognise(text);
  bool may_be_mistyped =
      kind == &other_formats[0] || (kind != &other_formats[1] && strchr(text, '{'));
  if (!kind || may_be_mistyped)
    return FAIL(status, "%s", cause);
  return FAIL(status,
              "%s. This looks like %s, not a cluster file: start from one that rondo topology "
              "--write makes; or, for RONDO_HOSTFILE, %s",
              cause, kind->what, kind->advice);
}
