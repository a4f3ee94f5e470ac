/* PyTorch's watchdog ends a process whose call has failed, so its programs never ask for an error.
 * But it sees neither graphs nor communicators such as vLLM's. The front does the same for all. */
#ifndef RONDO_NCCL_WATCHDOG_H
#define RONDO_NCCL_WATCHDOG_H

#include <stdbool.h>

/* Turns it on if the process has PyTorch, unless PyTorch's variable says to let the process live.
 */
void watchdog_configure(void);

void watchdog_stop(void);
bool watchdog_is_on(void);

_Noreturn void watchdog_end_process(const char *cause);

#endif
