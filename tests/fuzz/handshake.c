/* Runs both ends of a handshake, through a relay that the input steers. Each three bytes of input
 * say how much of one direction to pass on next, and what to add to the last of those bytes. The
 * ends may agree only if the keys, the jobs and all that they were sent are the same. Their
 * links are then encrypted if either wanted that, and understand each other. */
#include "fuzz.h"

#include "join/connect/handshake.h"
#include "os/system.h"

#include <sys/socket.h>

struct end {
  struct handshake handshake;
  enum attempt_result result;
  int relay;
  bool was_misled;
};

static void pass(struct end *from, struct end *to, size_t most, uint8_t change) {
  uint8_t bytes[UINT8_MAX];
  ssize_t got = most ? read(from->relay, bytes, most) : 0;
  if (got > 0) {
    bytes[got - 1] += change;
    to->was_misled |= change != 0;
    CHECK(write(to->relay, bytes, got) == got);
  }
  if (to->result == ATTEMPT_PENDING)
    to->result = handshake_advance(&to->handshake);
}

static void check_links(struct end ends[2], bool is_encrypted) {
  struct link *links[2];
  for (int i = 0; i < 2; i++) {
    CHECK(handshake_open_link(&ends[i].handshake, &links[i]) == RONDO_OK);
    CHECK(links[i]->is_encrypted == is_encrypted);
  }
  for (int i = 0; i < 2; i++) {
    char heard = 0;
    CHECK(link_send(links[i], &(struct iovec){"!", 1}, 1) == 1);
    pass(&ends[i], &ends[1 - i], UINT8_MAX, 0);
    CHECK(link_receive(links[1 - i], &(struct iovec){&heard, 1}, 1) == 1 && heard == '!');
  }
  link_close(&links[0]);
  link_close(&links[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size == 0 || sodium_init() < 0)
    return 0;
  bool keys_differ = data[0] & 1, jobs_differ = data[0] & 6;
  struct key keys[] = {{{0}}, {{keys_differ}}};
  struct job_summary jobs[] = {summary_of("rondo\njob: a\nranks: 2\n"),
                               summary_of("rondo\njob: a\n"), summary_of("rondo\njob: b\n"),
                               summary_of("rondo")};
  struct encryption_policy policies[] = {{.scope = data[0] & 8 ? ENCRYPT_ALL : ENCRYPT_NONE},
                                         {.scope = data[0] & 16 ? ENCRYPT_ALL : ENCRYPT_NONE}};
  struct own_identity dialler = {&jobs[0], 0, clock_now(), &policies[0]};
  struct own_identity listener = {&jobs[data[0] / 2 % 4], 1, clock_now(), &policies[1]};
  struct end ends[2] = {0};
  int fds[2][2];
  for (int i = 0; i < 2; i++) {
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds[i]));
    ends[i].relay = fds[i][1];
  }
  handshake_dial(&ends[0].handshake, fds[0][0], &keys[0], &dialler, 1, 0, 0);
  handshake_answer(&ends[1].handshake, fds[1][0], &keys[1], &listener);

  for (size_t at = 1; at + 3 <= size; at += 3)
    pass(&ends[data[at] % 2], &ends[1 - data[at] % 2], data[at + 1], data[at + 2]);
  for (int turn = 0; turn < 12; turn++)
    pass(&ends[turn % 2], &ends[1 - turn % 2], UINT8_MAX, 0);

  bool is_honest = !keys_differ && !jobs_differ && !ends[0].was_misled && !ends[1].was_misled;
  CHECK((ends[0].result == ATTEMPT_CONNECTED) == is_honest);
  CHECK(ends[1].result != ATTEMPT_CONNECTED || !(keys_differ || jobs_differ || ends[1].was_misled));
  CHECK(ends[0].result < ATTEMPT_OLDER_JOB || ends[0].result != ends[1].result);
  if (is_honest)
    check_links(ends, data[0] & (8 | 16));
  for (int i = 0; i < 2; i++) {
    handshake_close(&ends[i].handshake);
    close(ends[i].relay);
  }
  return 0;
}
