#include "handover.h"

#include "cli/cli.h"

#include <fcntl.h>
#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SECONDS_TO_HAND_OVER 1.0

static bool await_input(int fd, double seconds) {
  return poll_for(&(struct pollfd){fd, POLLIN, 0}, 1, seconds) > 0;
}

static bool is_chosen(void) {
  int waiting = 0;
  return await_input(STDIN_FILENO, SECONDS_OF_SILENCE) &&
         ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0;
}

bool handover_offer(const char *name) {
  int agent = named_connect(name);
  if (agent < 0)
    return false;
  close(agent);
  dprintf(STDOUT_FILENO, "\n" AGENT_FOUND "\n" AGENT_GREETING "%s\n", agent_build());
  agent = is_chosen() ? named_connect(name) : -1;
  if (agent >= 0 && descriptor_send(agent, STDIN_FILENO) && descriptor_send(agent, STDOUT_FILENO))
    while (!await_input(agent, INFINITY))
      continue;
  return true;
}

static int receive_stream(int socket) {
  int fd = await_input(socket, SECONDS_TO_HAND_OVER) ? descriptor_receive(socket) : -1;
  fcntl(fd, F_SETFL, O_NONBLOCK);
  return fd;
}

void handover_accept(struct handover *h, struct agent_channel *channel) {
  int newcomer = named_accept(h->listener);
  if (h->has_stopped)
    descriptor_close(&newcomer);
  if (newcomer < 0)
    return;
  struct agent_connection unused = {.in = receive_stream(newcomer)};
  unused.out = unused.in < 0 ? -1 : receive_stream(newcomer);
  if (unused.out >= 0) {
    unused = channel_move(channel, unused);
    descriptor_close(&h->newcomer);
    h->newcomer = newcomer;
  } else {
    close(newcomer);
  }
  connection_close(&unused);
}

void handover_stop(struct handover *h) {
  h->has_stopped = true;
  descriptor_close(&h->newcomer);
}
