/* Starting processes, and waiting for signals. */
#ifndef RONDO_CLI_PROCESS_H
#define RONDO_CLI_PROCESS_H

#include "os/process.h"

#include <signal.h>

enum { EXIT_CANNOT_RUN = 127, STREAMS = 3 };

/* Forks a child that gets `signal` when this process dies. */
pid_t fork_tied(int signal);

/* Likewise, for a child that is to run a program, with its signals restored and a pipe for each
 * standard stream. The parent gets the other ends, which do not block. */
pid_t fork_piped(int signal, int ends[STREAMS]);

/* Starts a shell's script that outlives this process and its terminal, with `name` as its $0. It
 * reads a pipe whose other end, `*input`, closes however this process ends. Its output goes to
 * `output`, or nowhere for -1. */
pid_t start_companion(const char *script, const char *name, int output, int *input);

/* Of a list that ends with 0. It leaves out a SIGHUP that is ignored. */
sigset_t signal_set(const int *numbers);

/* Blocks such a set, and gives a signalfd for them. Ignores SIGPIPE. */
int open_signals(const int *numbers);

/* Undoes that, and whatever was inherited, in a child that is about to run a program. */
void restore_signals(void);

/* Keeps this process, one of `ranks` on its machine, to its share of the cores. */
void bind_to_cores(int rank, int ranks);

/* Opens /dev/null for each that is closed, so that no pipe or socket takes its number. */
void fill_standard_streams(void);

/* Allows as many descriptors as the system will. */
void raise_descriptor_limit(void);

/* The file of this program. */
const char *own_path(void);

#endif
