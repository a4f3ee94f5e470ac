/* What this library puts in the place of a function that ggml asks a registry for. Each of these
 * gets the registry's own answer, and returns that or a replacement. */
#ifndef RONDO_LLAMA_HOOKS_H
#define RONDO_LLAMA_HOOKS_H

void *server_hook(const char *name, void *original);
void *client_hook(const char *name, void *original); /* for the RPC registry alone */

/* From now on, the sockets of the library that has this function lead to the agent. */
void sockets_take_over(const void *function);

#define CALLER __builtin_return_address(0)

/* The definition that one of ours hides from its caller. */
void *hidden_definition(const char *name, const void *caller);
#define ORIGINAL(function) ((__typeof__(&(function)))hidden_definition(#function, CALLER))

#endif
