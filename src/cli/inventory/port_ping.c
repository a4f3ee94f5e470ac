#include "port_ping.h"

#include "cli/cli.h"
#include "cli/process.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/icmp6.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 3 };

#define SECONDS_A_ROUND 0.04

static void add_answer(struct port_ping *ping, const char *address) {
  if (text_starts_with(address, "fe80:"))
    texts_add_once(&ping->answers, text_format("%s", address));
}

static void send_request(int fd, const struct port_ping *ping, int round) {
  struct sockaddr_in6 all_nodes = {.sin6_family = AF_INET6, .sin6_scope_id = ping->port->index};
  inet_pton(AF_INET6, "ff02::1", &all_nodes.sin6_addr);
  struct icmp6_hdr request = {.icmp6_type = ICMP6_ECHO_REQUEST};
  request.icmp6_seq = htons(round);
  sendto(fd, &request, sizeof request, 0, (struct sockaddr *)&all_nodes, sizeof all_nodes);
}

static void take_answers(int fd, struct port_ping *pings, size_t count) {
  struct icmp6_hdr answer;
  struct sockaddr_in6 from = {0};
  while (recvfrom(fd, &answer, sizeof answer, 0, (struct sockaddr *)&from,
                  &(socklen_t){sizeof from}) == sizeof answer) {
    char address[INET6_ADDRSTRLEN];
    if (answer.icmp6_type != ICMP6_ECHO_REPLY)
      continue;
    inet_ntop(AF_INET6, &from.sin6_addr, address, sizeof address);
    for (size_t i = 0; i < count; i++)
      if (pings[i].port->index == from.sin6_scope_id)
        add_answer(&pings[i], address);
  }
}

static bool ask_by_socket(int type, struct port_ping *pings, size_t count) {
  int fd = socket(AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_ICMPV6);
  if (fd < 0)
    return false;
  for (int round = 0; round < ROUNDS; round++) {
    for (size_t i = 0; i < count; i++)
      send_request(fd, &pings[i], round);
    for (double end = clock_now() + SECONDS_A_ROUND; clock_now() < end;) {
      poll(&(struct pollfd){fd, POLLIN, 0}, 1, 5);
      take_answers(fd, pings, count);
    }
  }
  close(fd);
  return true;
}

struct ping_process {
  pid_t pid;
  FILE *output;
};

/* With one request it would end at the first answer. The second is not waited for. */
static struct ping_process start_ping(const char *port) {
  int ends[STREAMS];
  pid_t pid = fork_piped(SIGKILL, ends);
  if (pid == 0) {
    dup2(STDOUT_FILENO, STDERR_FILENO);
    setenv("LC_ALL", "C", 1);
    execlp("ping", "ping", "-6", "-n", "-c", "2", "-W", "1", text_format("ff02::1%%%s", port),
           NULL);
    _exit(EXIT_CANNOT_RUN);
  }
  close(ends[STDIN_FILENO]);
  close(ends[STDERR_FILENO]);
  fcntl(ends[STDOUT_FILENO], F_SETFL, 0);
  return (struct ping_process){pid, fdopen(ends[STDOUT_FILENO], "r")};
}

/* Reads up to the next answer, and returns whether there was one. That is a line such as "64 bytes
 * from fe80::1%eth0: icmp_seq=1 ...", where some programs leave out the port. */
static bool read_answer(struct ping_process process, struct port_ping *ping) {
  char line[256], address[INET6_ADDRSTRLEN + 1];
  while (process.output && fgets(line, sizeof line, process.output)) {
    if (sscanf(line, "%*s bytes from %46[0-9a-f:]", address) != 1)
      continue;
    if (!strchr(line, '%'))
      address[strlen(address) - 1] = '\0';
    add_answer(ping, address);
    return true;
  }
  return false;
}

static void end_ping(struct ping_process process, struct port_ping *ping) {
  kill(process.pid, SIGINT);
  while (read_answer(process, ping))
    continue;
  if (process.output)
    fclose(process.output);
  waitpid(process.pid, NULL, 0);
}

/* This machine's own answer shows that the request has gone out. */
static bool ask_by_program(struct port_ping *pings, size_t count) {
  struct ping_process *processes = lasting_alloc(count, sizeof *processes);
  for (size_t i = 0; i < count; i++)
    processes[i] = start_ping(pings[i].port->device.name);
  bool has_worked = false;
  for (size_t i = 0; i < count; i++)
    has_worked |= read_answer(processes[i], &pings[i]);
  poll(NULL, 0, (int)(1000 * ROUNDS * SECONDS_A_ROUND));
  for (size_t i = 0; i < count; i++)
    end_ping(processes[i], &pings[i]);
  return has_worked;
}

/* Systems let users ping in one of two ways: by a socket that net.ipv4.ping_group_range allows, or
 * through a ping program that has the right. Root may open a raw socket. */
bool ping_all(struct port_ping *pings, size_t count) {
  return ask_by_socket(SOCK_DGRAM, pings, count) || ask_by_socket(SOCK_RAW, pings, count) ||
         ask_by_program(pings, count);
}
