/* What every part of rondo shares: status codes, the last error, the version and units. */
#ifndef RONDO_STATUS_H
#define RONDO_STATUS_H

#include <stddef.h>

#ifdef __cplusplus
#define RONDO_API extern "C" __attribute__((visibility("default")))
#else
#define RONDO_API __attribute__((visibility("default")))
#endif

/* Every function that can fail returns a status, and leaves the cause in rondo_last_error(). Such a
 * function refuses a NULL argument that its comment does not allow. Other functions expect valid
 * handles.
 *
 * The status also tells the state of the communicator:
 * - After RONDO_INVALID or RONDO_TOO_LARGE it is unchanged, and the other ranks are not told.
 * - After RONDO_MISMATCH, RONDO_PEER_FAILED, RONDO_TIMEOUT or RONDO_ABORTED it has failed, and
 *   needs rondo_recover. The reliable calls in <rondo.h> have their own rules.
 * - After RONDO_NO_MEMORY or RONDO_SYSTEM_ERROR it has failed if the call had begun.
 * - After RONDO_EXCLUDED it can only be finalized.
 *
 * A failure reaches every rank, in its current call or its next. A mismatch arrives as
 * RONDO_MISMATCH, and any other failure as RONDO_PEER_FAILED. */
typedef enum rondo_status {
  RONDO_OK = 0,
  RONDO_INVALID = 1,      /* A bad argument, setting or file. Nothing was done. */
  RONDO_TOO_LARGE = 2,    /* The request is past a documented limit. Nothing was done. */
  RONDO_NO_MEMORY = 3,    /* An allocation failed. */
  RONDO_SYSTEM_ERROR = 4, /* The operating system refused something. */
  RONDO_TIMEOUT = 5,      /* A deadline passed. */
  RONDO_PEER_FAILED = 6,  /* A rank or a cable was lost, or another rank aborted or left. */
  RONDO_MISMATCH = 7,     /* Ranks differ in their call, their cluster or their secret. */
  RONDO_FAULTY = 8,       /* A verifier found a fault in what it was given. */
  RONDO_EXCLUDED = 9,     /* This rank is cut off from the majority, and cannot go on. */
  RONDO_ABORTED = 10      /* This rank aborted, or found bad input after a call had begun. */
} rondo_status;

/* Returns the cause of the calling thread's last failure. The text is valid until that thread's
 * next call into rondo. */
RONDO_API const char *rondo_last_error(void);

/* The library's version, such as "1.2.3". */
RONDO_API const char *rondo_version(void);

/* Parses a size such as "4096", "64KiB" or "4MB". A bare K, M, G or T is a power of 1024. */
RONDO_API rondo_status rondo_parse_size(const char *text, size_t *bytes);

/* Parses a time such as "5us" or "1s". A bare number is in seconds. */
RONDO_API rondo_status rondo_parse_time(const char *text, double *seconds);

/* Parses a rate per second, such as "25Mbit" or "1GB". A bare number is in bytes a second. */
RONDO_API rondo_status rondo_parse_rate(const char *text, double *bytes_per_second);

/* Format a value to four digits, as in "64 KiB", "5 us" and "25 Mbit/s". `room` is the size of
 * `text`, and 32 bytes are always enough. */
RONDO_API void rondo_format_size(double bytes, char *text, size_t room);
RONDO_API void rondo_format_time(double seconds, char *text, size_t room);
RONDO_API void rondo_format_rate(double bytes_per_second, char *text, size_t room);

#endif
