/* rondo's own settings, as settings.def lists them. */
#ifndef RONDO_JOIN_SETTINGS_SETTINGS_H
#define RONDO_JOIN_SETTINGS_SETTINGS_H

#include <rondo.h>

#include <stdio.h>

/* A line of "name: value" for each setting that all ranks must have alike. */
void settings_print_compared(const rondo_options *options, FILE *out);

/* A figure for people to read, and then its bits: the last one can tip the choice of a plan. */
void print_exact_time(double seconds, FILE *out);
void print_exact_rate(double bytes_per_second, FILE *out);

#endif
