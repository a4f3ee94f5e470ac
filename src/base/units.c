/* Sizes, times and rates as people write them. */
#include "base/ascii.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/util.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct quantity {
  double number;
  char unit[16];
};

/* Reads a decimal number, whatever the host program's locale, and the one word after it. */
static bool split(const char *text, struct quantity *quantity) {
  text += strspn(text, " \t");
  if (!(isdigit((unsigned char)*text) || *text == '.') || same_start(text, "0x", 2))
    return false;
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  if (!plain)
    return false;
  char *unit;
  quantity->number = strtod_l(text, &unit, plain);
  freelocale(plain);
  if (unit == text || !isfinite(quantity->number))
    return false;

  unit += strspn(unit, " \t");
  size_t length = strcspn(unit, " \t\r\n");
  if (length >= sizeof quantity->unit || unit[length + strspn(unit + length, " \t\r\n")])
    return false;
  memcpy(quantity->unit, unit, length);
  quantity->unit[length] = '\0';
  return true;
}

/* Applies a prefix such as "M" or "Mi", and returns the rest of the unit. */
static const char *apply_prefix(struct quantity *quantity) {
  static const char prefixes[] = "kmgt";
  const char *unit = quantity->unit;
  const char *prefix = *unit ? strchr(prefixes, ascii_lower(*unit)) : NULL;
  if (!prefix)
    return unit;
  bool marked_binary = ascii_lower(unit[1]) == 'i';
  for (const char *p = prefixes; p <= prefix; p++)
    quantity->number *= marked_binary || !unit[1] ? 1024 : 1000;
  return unit + 1 + marked_binary;
}

rondo_status rondo_parse_size(const char *text, size_t *bytes) {
  DEFAULT_FLOAT_MODE();
  NEED(text, bytes);
  struct quantity size;
  const char *unit = split(text, &size) ? apply_prefix(&size) : NULL;
  if (!unit || (*unit && !same_word(unit, "B")))
    return FAIL(RONDO_INVALID, "'%s' is not a size such as 4096, 64KiB or 4MB", text);
  if (size.number > 0x1p53)
    return FAIL(RONDO_TOO_LARGE, "the size '%s' is past the limit of 8192TiB", text);
  if (fabs(size.number - round(size.number)) > 1e-15 * size.number)
    return FAIL(RONDO_INVALID, "the size '%s' is not a whole number of bytes", text);
  *bytes = (size_t)round(size.number);
  return RONDO_OK;
}

rondo_status rondo_parse_time(const char *text, double *seconds) {
  DEFAULT_FLOAT_MODE();
  NEED(text, seconds);
  static const struct {
    const char *name;
    double per_second;
  } units[] = {{"", 1},     {"s", 1},    {"ms", 1e3}, {"us", 1e6},
               {"µs", 1e6}, {"μs", 1e6}, {"ns", 1e9}, {"min", 1.0 / 60}};
  struct quantity time;
  if (split(text, &time))
    for (size_t i = 0; i < COUNT_OF(units); i++)
      if (same_word(time.unit, units[i].name)) {
        *seconds = time.number / units[i].per_second;
        return *seconds <= 1e9 ? RONDO_OK
                               : FAIL(RONDO_TOO_LARGE, "the time '%s' is past 1e9 seconds", text);
      }
  return FAIL(RONDO_INVALID, "'%s' is not a time such as 5us, 20ms or 1s", text);
}

rondo_status rondo_parse_rate(const char *text, double *bytes_per_second) {
  DEFAULT_FLOAT_MODE();
  NEED(text, bytes_per_second);
  struct quantity rate;
  if (!split(text, &rate))
    return FAIL(RONDO_INVALID, "'%s' is not a rate such as 25Mbit or 1GB", text);
  const char *unit = apply_prefix(&rate);
  bool bytes = !*rate.unit || !strcmp(unit, "B") || !strcmp(unit, "B/s");
  bool bits = same_word(unit, "bit") || same_word(unit, "bit/s") || !strcmp(unit, "bps") ||
              !strcmp(unit, "b/s");
  if (!bits && !bytes)
    return FAIL(RONDO_INVALID, "the rate '%s' must say bits or bytes, as 25Mbit and 1GB do", text);
  *bytes_per_second = bits ? rate.number / 8 : rate.number;
  if (*bytes_per_second < 1e-3 || *bytes_per_second > 1e18)
    return FAIL(RONDO_INVALID, "the rate '%s' is not between 0.001 and 1e18 bytes a second", text);
  return RONDO_OK;
}

static void format(double value, double factor, const char *const *units, char *text, size_t room) {
  for (; value >= factor * (1 - 1e-9) && units[1]; units++)
    value /= factor;
  snprintf(text, room, "%.4g %s", value, *units);
}

void rondo_format_size(double bytes, char *text, size_t room) {
  format(bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", NULL}, text, room);
}

void rondo_format_time(double seconds, char *text, size_t room) {
  format(seconds * 1e9, 1000, (const char *[]){"ns", "us", "ms", "s", NULL}, text, room);
}

void rondo_format_rate(double bytes_per_second, char *text, size_t room) {
  format(bytes_per_second * 8, 1000,
         (const char *[]){"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s", NULL}, text, room);
}
