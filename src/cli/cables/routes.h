/* The commands that give a machine one address, and routes over the cables to all the others. */
#ifndef RONDO_CLI_CABLES_ROUTES_H
#define RONDO_CLI_CABLES_ROUTES_H

#include "cli/cli.h"
#include "cli/setup/subnet.h"

#define ROUTES_DEFAULT_SUBNET "10.199.0.0/16"
#define CLI_SUBNET(place)                                                  \
  CLI_TEXT("subnet", 0, place, "SUBNET",                                   \
           "the subnet from which --routes takes the machines' addresses " \
           "(default: " ROUTES_DEFAULT_SUBNET ")")

/* Reads one, or exits. Accepts NULL. */
struct subnet routes_subnet(const char *text);

/* Prints a shell script for the machine of a rank, or exits. */
void routes_print(const rondo_topology *t, int rank, struct subnet subnet);

#endif
