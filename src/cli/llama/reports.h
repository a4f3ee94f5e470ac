/* What `rondo llama` makes of the servers' reports. It prints only on standard error. */
#ifndef RONDO_CLI_LLAMA_REPORTS_H
#define RONDO_CLI_LLAMA_REPORTS_H

#include "llama/notes.h"

/* Why these servers cannot run a model together; or NULL. */
const char *servers_objection(const struct server_report *servers, int count, bool splits_tensors);

void show_servers(const struct server_report *servers, int count, bool splits_tensors);

/* A progress bar, and a line once the load is over. `shown` starts zeroed. */
struct load_display {
  double began; /* or 0 */
  uint64_t done;
};
void show_load(struct load_display *shown, const struct load_report *load);

void show_tallies(const struct server_report *servers, int count);

/* Both give whole lines. */
const char *explain_lack_of_memory(const char *server);
const char *explain_refusal(const char *words_of_llama_cpp, int count);

#endif
