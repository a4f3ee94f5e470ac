#include "rank_variables.h"

static void add_number(struct texts *list, const char *name, int value) {
  texts_add(list, text_format("%s=%d", name, value));
}

struct texts rank_variables(const struct rank_numbers *rank, const struct torchrun_job *job) {
  struct texts list = {0};
  if (rank->rank >= 0)
    add_number(&list, "RONDO_RANK", rank->rank);
  if (rank->restarts > 0)
    texts_add(&list, "RONDO_REJOIN=1");
  if (!job)
    return list;
  add_number(&list, "RANK", rank->rank);
  add_number(&list, "WORLD_SIZE", rank->ranks);
  add_number(&list, "LOCAL_RANK", rank->local_rank);
  add_number(&list, "LOCAL_WORLD_SIZE", rank->local_ranks);
  add_number(&list, "GROUP_RANK", rank->machine);
  add_number(&list, "GROUP_WORLD_SIZE", rank->machines);
  add_number(&list, "ROLE_RANK", rank->rank);
  add_number(&list, "ROLE_WORLD_SIZE", rank->ranks);
  add_number(&list, "TORCHELASTIC_RESTART_COUNT", rank->restarts);
  add_number(&list, "TORCHELASTIC_MAX_RESTARTS", job->most_restarts);
  texts_add(&list, text_format("TORCHELASTIC_RUN_ID=%s", job->name));
  texts_add(&list, text_format("MASTER_ADDR=%s", job->address));
  texts_add(&list, text_format("MASTER_PORT=%s", job->port));
  TEXTS_ADD(&list, "ROLE_NAME=default", "TORCHELASTIC_USE_AGENT_STORE=False");
  /* These would lead to the agent of a torchrun around us. */
  TEXTS_ADD(&list, "TORCHELASTIC_ERROR_FILE", "TORCHELASTIC_TIMER_FILE",
            "TORCHELASTIC_ENABLE_FILE_TIMER", "TORCHELASTIC_SIGNALS_TO_HANDLE");
  return list;
}
