#include "join/connect/cards.h"

#include "base/util.h"
#include "join/settings/variables.h"
#include "link/tcp.h"
#include "os/system.h"

static struct card_name name_in_job(const char *job, int rank) {
  unsigned char hash[crypto_generichash_BYTES_MIN];
  char hex[2 * sizeof hash + 1];
  crypto_generichash(hash, sizeof hash, (const void *)job, strlen(job), NULL, 0);
  struct card_name name;
  snprintf(name.text, sizeof name.text, "%s/%d", sodium_bin2hex(hex, sizeof hex, hash, sizeof hash),
           rank);
  return name;
}

struct card_name card_name_of_rank(const struct wiring_plan *plan, int rank) {
  return name_in_job(plan->job, rank);
}

static const char *value_or_nothing(const char *name) {
  return variable(name) ? variable(name) : "";
}

struct card_name card_name_in_first_release(const struct wiring_plan *plan, int rank) {
  static const struct {
    const char *rank, *job[2];
  } launchers[] = {{"RONDO_RANK", {NULL}},
                   {"OMPI_COMM_WORLD_RANK", {"PMIX_NAMESPACE"}},
                   {"PMI_RANK", {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
                   {"RANK", {"MASTER_PORT"}},
                   {"SLURM_PROCID", {"SLURM_JOB_ID", "SLURM_STEP_ID"}}};
  size_t l = 0;
  while (l < COUNT_OF(launchers) && !variable(launchers[l].rank))
    l++;
  if (l == COUNT_OF(launchers) || variable("RONDO_JOB") || plan->ports)
    return card_name_of_rank(plan, rank);
  int proxy = -1;
  if (l > 0)
    variable_read_int("PMI_FD", 0, INT32_MAX, &proxy);
  char job[160];
  snprintf(job, sizeof job, "%s %s %d %d", value_or_nothing(launchers[l].job[0]),
           value_or_nothing(launchers[l].job[1]), socket_peer_process(proxy), plan->base_port);
  return name_in_job(job, rank);
}

struct card_name card_name_of_port(int port) {
  struct card_name name;
  snprintf(name.text, sizeof name.text, "port/%d", port);
  return name;
}

void card_give(int fd, const struct card *card) {
  if (fd >= 0)
    socket_send(fd, &(struct iovec){(void *)card, sizeof *card}, 1);
  descriptor_close(&fd);
}

bool card_take(int *fd, struct card *card) {
  bool is_whole = socket_receive(*fd, &(struct iovec){card, sizeof *card}, 1) == sizeof *card;
  descriptor_close(fd);
  return is_whole;
}
