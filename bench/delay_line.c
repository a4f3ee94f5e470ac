/* Usage: delay-line (TAP TAP MILLISECONDS)...
 *
 * Makes pairs of tap devices, and hands each frame from one to the other that much later. It prints
 * a line once the devices exist, and runs until it is killed or one of them is deleted. */
#include "peers/median.h"

#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <math.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum { MOST_TAPS = 256, LONGEST_FRAME = 9216, FRAMES_IN_FLIGHT = 256 };

struct frame {
  double due;
  ssize_t length;
  char bytes[LONGEST_FRAME];
};

/* One direction of a cable. When it is full, frames wait in the device. */
struct line {
  int from, to;
  double delay;
  size_t taken, given;
  struct frame frames[FRAMES_IN_FLIGHT];
};

static int open_tap(const char *name) {
  struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI};
  snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
  int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (tap < 0 || ioctl(tap, TUNSETIFF, &request) != 0)
    err(1, "cannot make the device %s", name);
  return tap;
}

static int has_room(const struct line *line) {
  return line->taken - line->given < FRAMES_IN_FLIGHT;
}

static void take_frames(struct line *line) {
  while (has_room(line)) {
    struct frame *frame = &line->frames[line->taken % FRAMES_IN_FLIGHT];
    frame->length = read(line->from, frame->bytes, sizeof frame->bytes);
    if (frame->length <= 0)
      return;
    frame->due = now() + line->delay;
    line->taken++;
  }
}

/* Returns when the next frame is due. A device that is down loses its frames, as a port would. */
static double give_frames(struct line *line) {
  for (; line->given < line->taken; line->given++) {
    const struct frame *frame = &line->frames[line->given % FRAMES_IN_FLIGHT];
    if (frame->due > now())
      return frame->due;
    if (write(line->to, frame->bytes, frame->length) < 0)
      continue;
  }
  return INFINITY;
}

static void run(struct line *lines, int count) {
  struct pollfd taps[MOST_TAPS];
  for (;;) {
    double wake = now() + 0.5;
    for (int i = 0; i < count; i++) {
      double due = give_frames(&lines[i]);
      wake = MIN(wake, due);
      taps[i] = (struct pollfd){lines[i].from, has_room(&lines[i]) ? POLLIN : 0, 0};
    }
    double seconds = wake - now();
    ppoll(taps, count, &(struct timespec){0, (long)(1e9 * MAX(0, seconds))}, NULL);
    for (int i = 0; i < count; i++) {
      if (taps[i].revents & POLLERR)
        return;
      if (taps[i].revents & POLLIN)
        take_frames(&lines[i]);
    }
  }
}

int main(int argc, char **argv) {
  int count = 2 * (argc / 3);
  if (argc % 3 != 1 || count == 0 || count > MOST_TAPS)
    errx(2, "usage: delay-line (TAP TAP MILLISECONDS)..., with up to %d taps", MOST_TAPS);
  struct line *lines = calloc(count, sizeof *lines);
  if (!lines)
    err(1, "cannot hold the frames");
  for (int i = 0; i < count; i++) {
    char **words = &argv[1 + i / 2 * 3];
    lines[i].from = open_tap(words[i % 2]);
    lines[i ^ 1].to = lines[i].from;
    lines[i].delay = strtod(words[2], NULL) / 1e3;
  }
  puts("ready");
  fflush(stdout);
  run(lines, count);
  free(lines);
}
