/* The encrypted link delivers just the bytes that its sender has counted, however the stream is cut
 * and whatever is offered next. Nothing that is done to the wire comes out as data. */
#include "support/test.h"

#include "base/random.h"
#include "base/util.h"
#include "join/connect/encryption_policy.h"
#include "link/cursor.h"
#include "link/encrypted.h"
#include "os/ports.h"

#include <errno.h>

enum { LONGEST = 3 * ENCRYPTED_RECORD_BYTES, CAPACITY = 8 << 20, OVERHEAD = 36 };

static struct random chance;
static size_t draw(size_t bound) { return random_below(&chance, bound); }
static size_t random_length(void) { return 1 + draw((size_t)LONGEST >> draw(16)); }

/* One direction of a connection, which takes and gives only as much as the test allows. */
static struct {
  uint8_t bytes[CAPACITY];
  size_t written, arrived, read, room;
  bool is_closed;
} wire;

static ssize_t wire_send(__attribute__((unused)) struct link *link, const struct iovec *parts,
                         int count) {
  struct cursor c = {.part = parts, .end = parts + count};
  cursor_gather(&c, wire.bytes + wire.written, MIN(wire.room, CAPACITY - wire.written));
  wire.written += c.moved;
  wire.room -= c.moved;
  return (ssize_t)c.moved;
}

static ssize_t wire_receive(__attribute__((unused)) struct link *link, const struct iovec *parts,
                            int count) {
  struct cursor c = {.part = parts, .end = parts + count};
  wire.read += cursor_scatter(&c, wire.bytes + wire.read, wire.arrived - wire.read);
  return c.moved == 0 && wire.is_closed ? -EPIPE : (ssize_t)c.moved;
}

static void wire_close(struct link *link) { free(link); }

static struct link *open_end(const struct link_keys *keys) {
  static const struct link_methods methods = {wire_send, wire_receive, .close = wire_close};
  struct link *link = calloc(1, sizeof *link);
  require(link, "out of memory");
  link->methods = &methods;
  if (keys)
    assert_ok(encrypted_link_wrap(&link, keys));
  return link;
}

static struct link *sender, *receiver;
static uint8_t source[2 * LONGEST], counted[CAPACITY];
static bool got_wrong_data;

static void begin(uint64_t seed, bool is_encrypted) {
  chance = (struct random){seed};
  wire.written = wire.arrived = wire.read = wire.room = 0;
  wire.is_closed = got_wrong_data = false;
  link_close(&sender);
  link_close(&receiver);
  struct link_keys keys = {{1}, {2}}, crosswise = {{2}, {1}};
  sender = open_end(is_encrypted ? &keys : NULL);
  receiver = open_end(is_encrypted ? &crosswise : NULL);
}

static size_t offer(uint8_t *bytes, size_t length) {
  size_t cut = draw(length + 1);
  struct iovec parts[] = {{bytes, cut}, {NULL, 0}, {bytes + cut, length - cut}};
  ssize_t sent = link_send(sender, parts, 3);
  assert_in_range(sent, 0, length);
  require((size_t)sent == length || wire.room == 0, "a short count, though there is room");
  memcpy(counted + sender->sent - sent, bytes, sent);
  return sent;
}

/* Whether a caller would be woken, if the socket showed nothing. */
static bool shows_input(void) {
  double seconds = 1;
  struct pollfd polled = link_watch(receiver, POLLIN, &seconds);
  bool is_ready = link_ready(receiver, POLLIN, &polled);
  assert_int_equal(is_ready, seconds == 0);
  return is_ready;
}

static ssize_t receive(size_t length) {
  static uint8_t inbox[LONGEST + 1];
  bool would_sleep = wire.read == wire.arrived && !wire.is_closed && !shows_input();
  size_t cut = draw(length + 1);
  memset(inbox, 0, length + 1);
  ssize_t got =
      link_receive(receiver, (struct iovec[]){{inbox, cut}, {inbox + cut, length - cut}}, 2);
  require(got == 0 || !would_sleep, "a poll would have missed input");
  size_t bytes = MAX(got, 0);
  require(sodium_is_zero(inbox + bytes, MIN(length + 1 - bytes, 64)), "it wrote past its count");
  require(bytes == length || receiver->fault || wire.read == wire.arrived, "a short count");
  got_wrong_data |= receiver->received > sender->sent ||
                    memcmp(inbox, counted + receiver->received - bytes, bytes) != 0;
  return got;
}

/* As a recovery does, with no help from the sender. Returns the last result. */
static ssize_t drain(void) {
  wire.arrived = wire.written;
  ssize_t got;
  do
    got = receive(random_length());
  while (got > 0);
  return got;
}

TEST(counts_hold_through_short_writes_and_changes_of_mind) {
  for (uint64_t seed = 0; seed < 150; seed++) {
    begin(seed, true);
    size_t at = 0, left = 0;
    for (int step = 0; step < 200 && wire.written < CAPACITY / 2; step++) {
      if (left == 0 || draw(6) == 0) {
        at = draw(4) ? draw(LONGEST) : MIN(at, LONGEST);
        left = random_length();
      }
      wire.room = draw(3) ? random_length() - 1 : left + OVERHEAD - draw(20);
      size_t sent = offer(source + at, left);
      at += sent;
      left -= sent;
      wire.arrived += draw(wire.written - wire.arrived + 1);
      assert_true(receive(random_length()) >= 0);
      if (draw(10) == 0) {
        assert_int_equal(drain(), 0);
        assert_int_equal(receiver->received, sender->sent);
      }
    }
    require(!got_wrong_data, "wrong data with seed %d", (int)seed);
  }
}

/* One true tag in 256 ends in the usual void mark, so many records are tried. */
TEST(a_record_can_be_given_up_after_any_of_its_bytes) {
  enum { LENGTH = 5 };
  begin(0, true);
  for (size_t turn = 0; turn < 20000; turn++) {
    wire.room = turn % (LENGTH + OVERHEAD);
    assert_int_equal(offer(source + turn, LENGTH), 0);
    wire.room = SIZE_MAX;
    assert_int_equal(offer(source + LONGEST + turn, LENGTH), LENGTH);
  }
  assert_int_equal(drain(), 0);
  assert_int_equal(receiver->received, sender->sent);
  assert_false(got_wrong_data);
}

/* ---- Tampering ---- */

enum { RECORDS = 6, RECORD_LENGTH = 40 };

static size_t send_records(void) {
  wire.room = SIZE_MAX;
  for (size_t i = 0; i < RECORDS; i++)
    offer(source + i * RECORD_LENGTH, RECORD_LENGTH);
  return wire.written / RECORDS;
}

enum tampering { CHANGE, DROP, REPLAY, SWAP, TAMPERINGS };

static void tamper(enum tampering kind, size_t at, size_t length) {
  uint8_t *place = wire.bytes + at, saved[RECORD_LENGTH + OVERHEAD];
  if (kind == CHANGE) {
    *place ^= 1 + draw(255);
  } else if (kind == DROP) {
    wire.written -= length;
    memmove(place, place + length, wire.written - at);
  } else if (kind == REPLAY) {
    memmove(place + length, place, wire.written - at);
    wire.written += length;
  } else {
    memcpy(saved, place, length);
    memcpy(place, place + length, length);
    memcpy(place + length, saved, length);
  }
}

/* Of all attacks on the first records, returns how many ended in an error, and no wrong data. */
static int count_caught(bool is_encrypted, int *tried) {
  int caught = *tried = 0;
  size_t record = RECORD_LENGTH + (is_encrypted ? OVERHEAD : 0);
  for (enum tampering kind = 0; kind < TAMPERINGS; kind++)
    for (size_t at = 0; at <= 2 * record; at++)
      for (size_t length = kind == SWAP ? 4 : 1; length <= record;
           length += MAX(record - length, 1)) {
        begin(++*tried, is_encrypted);
        assert_int_equal(send_records(), record);
        tamper(kind, at, length);
        caught += drain() == -EBADMSG && !got_wrong_data && receiver->fault;
        assert_true(got_wrong_data != is_encrypted);
      }
  return caught;
}

TEST(every_kind_of_tampering_is_an_error) {
  int tried, caught = count_caught(true, &tried);
  assert_int_equal(caught, tried);
  assert_int_equal(receive(1), -EBADMSG);
  assert_int_equal(link_send(receiver, &(struct iovec){source, 1}, 1), -EBADMSG);
}

TEST(on_a_plain_link_the_same_tampering_gives_wrong_data) {
  assert_int_equal(count_caught(false, &(int){0}), 0);
}

TEST(a_record_that_an_attacker_makes_void_is_missed) {
  for (int mark = 0; mark < 256; mark++) {
    begin(mark, true);
    uint8_t *last = &wire.bytes[send_records() - 1];
    if (*last == mark)
      continue;
    *last = (uint8_t)mark;
    assert_int_equal(drain(), -EBADMSG);
    assert_int_equal(receiver->received, 0);
  }
}

TEST(a_changed_length_does_not_leave_the_receiver_waiting) {
  begin(0, true);
  wire.room = SIZE_MAX;
  offer(source, 1);
  wire.bytes[1] ^= 1;
  assert_int_equal(drain(), -EBADMSG);
}

TEST(a_fault_behind_good_bytes_wakes_the_receiver) {
  begin(0, true);
  wire.arrived = RECORDS * send_records();
  wire.bytes[wire.arrived - 2] ^= 1;
  assert_int_equal(receive(LONGEST), (RECORDS - 1) * RECORD_LENGTH);
  assert_true(shows_input());
  assert_int_equal(receive(LONGEST), -EBADMSG);
}

TEST(a_link_refuses_its_own_records) {
  begin(0, true);
  wire.arrived = RECORDS * send_records();
  assert_int_equal(link_receive(sender, &(struct iovec){&(char){0}, 1}, 1), -EBADMSG);
}

TEST(a_stream_that_is_cut_short_gives_its_whole_records) {
  begin(0, true);
  send_records();
  wire.written--;
  wire.is_closed = true;
  assert_int_equal(drain(), -EPIPE);
  assert_int_equal(receiver->received, (RECORDS - 1) * RECORD_LENGTH);
}

/* A nonce that came again would show, as the same bytes are sent at the same place. */
TEST(the_wire_shows_no_plaintext_and_never_repeats) {
  enum { LENGTH = 100, SAMPLE = 16 };
  begin(0, true);
  wire.room = LENGTH + OVERHEAD - 1;
  offer(source, LENGTH);
  wire.room = SIZE_MAX;
  for (int i = 0; i < 3; i++)
    offer(source, LENGTH - 1);
  assert_null(memmem(wire.bytes, wire.written, source, SAMPLE));
  for (size_t at = 0; at + SAMPLE < wire.written; at++)
    assert_null(memmem(wire.bytes + at + 1, wire.written - at - 1, wire.bytes + at, SAMPLE));
}

/* No namespace can show this, since a veth pair always states 10 Gbit/s. */
static void two_machines_on_a_slow_port_are_in_doubt(__attribute__((unused)) void **state) {
  const uint64_t gbit = 1000000000;
  assert_non_null(encryption_doubt_about_port(&(struct port_facts){.line_speed = gbit}, 2));
  assert_non_null(encryption_doubt_about_port(&(struct port_facts){.line_speed = 5 * gbit}, 2));
  assert_null(encryption_doubt_about_port(&(struct port_facts){.line_speed = gbit}, 3));
  assert_null(encryption_doubt_about_port(&(struct port_facts){.line_speed = 10 * gbit}, 2));
  assert_null(encryption_doubt_about_port(&(struct port_facts){0}, 2)); /* as for Thunderbolt */
}

int main(void) {
  if (sodium_init() < 0)
    return 1;
  for (size_t i = 0; i < sizeof source; i++)
    source[i] = (uint8_t)random_next(&chance);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(counts_hold_through_short_writes_and_changes_of_mind),
      cmocka_unit_test(a_record_can_be_given_up_after_any_of_its_bytes),
      cmocka_unit_test(every_kind_of_tampering_is_an_error),
      cmocka_unit_test(on_a_plain_link_the_same_tampering_gives_wrong_data),
      cmocka_unit_test(a_record_that_an_attacker_makes_void_is_missed),
      cmocka_unit_test(a_changed_length_does_not_leave_the_receiver_waiting),
      cmocka_unit_test(a_fault_behind_good_bytes_wakes_the_receiver),
      cmocka_unit_test(a_link_refuses_its_own_records),
      cmocka_unit_test(a_stream_that_is_cut_short_gives_its_whole_records),
      cmocka_unit_test(the_wire_shows_no_plaintext_and_never_repeats),
      cmocka_unit_test(two_machines_on_a_slow_port_are_in_doubt),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  link_close(&sender);
  link_close(&receiver);
  return failures;
}
