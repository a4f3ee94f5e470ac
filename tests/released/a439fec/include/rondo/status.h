/* What every part of rondo shares: status codes, the last error, the version and units. */
#ifndef RONDO_STATUS_H
#define RONDO_STATUS_H

#include <stddef.h>

#ifdef __cplusplus
#define RONDO_API extern "C" __attribute__((visibility("default")))
#else
#define RONDO_API __attribute__((visibility("default")))
#endif

typedef enum rondo_status {
  RONDO_OK = 0,
  RONDO_INVALID = 1,      /* A bad argument, setting or file. Nothing was done. */
  RONDO_TOO_LARGE = 2,    /* The request is past a documented limit. Nothing was done. */
  RONDO_NO_MEMORY = 3,    /* An allocation failed. */
  RONDO_SYSTEM_ERROR = 4, /* The operating system refused something. */
  RONDO_TIMEOUT = 5,      /* A deadline passed. */
  RONDO_PEER_FAILED = 6,  /* Another rank, or a cable, was lost. */
  RONDO_MISMATCH = 7,     /* Ranks differ in their call, their cluster or their secret. */
  RONDO_FAULTY = 8,       /* A verifier found a fault in what it was given. */
  RONDO_EXCLUDED = 9      /* This rank is cut off from the majority, and cannot go on. */
} rondo_status;

/* The cause of the calling thread's last failure. Valid until its next call into rondo. */
RONDO_API const char *rondo_last_error(void);

/* The library's version, such as "1.2.3". */
RONDO_API const char *rondo_version(void);

/* Reads "4096", "64KiB" or "4MB". A bare K, M, G or T is binary. */
RONDO_API rondo_status rondo_parse_size(const char *text, size_t *bytes);

/* Reads "5us" or "1s". A bare number is seconds. */
RONDO_API rondo_status rondo_parse_time(const char *text, double *seconds);

/* Reads "25Mbit" or "1GB", per second. A bare number is bytes. */
RONDO_API rondo_status rondo_parse_rate(const char *text, double *bytes_per_second);

/* Write "64 KiB", "5 us" and "25 Mbit/s", to four digits. 32 bytes are room enough. */
RONDO_API void rondo_format_size(double bytes, char *text, size_t room);
RONDO_API void rondo_format_time(double seconds, char *text, size_t room);
RONDO_API void rondo_format_rate(double bytes_per_second, char *text, size_t room);

#endif
