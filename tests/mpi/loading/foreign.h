/* An MPI for one rank, with a binary interface of its own: its handles need all of 64 bits. */
#ifndef RONDO_TESTS_FOREIGN_H
#define RONDO_TESTS_FOREIGN_H

#include <stdint.h>

#define FOREIGN_INT 0x1111111100000001
#define FOREIGN_SUM 0x2222222200000002
#define FOREIGN_WORLD 0x3333333300000003

int MPI_Init(int *argc, char ***argv);
int MPI_Comm_rank(int64_t comm, int *rank);
int MPI_Reduce(const int *send, int *recv, int count, int64_t type, int64_t op, int root,
               int64_t comm);

#endif
