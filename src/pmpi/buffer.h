/* The program's buffers, and their data as rondo wants it: packed, with no gaps. */
#ifndef RONDO_PMPI_BUFFER_H
#define RONDO_PMPI_BUFFER_H

#include "call.h"

/* Whether elements of a type lie in memory just as they would be packed. Says no where that would
 * take some working out. */
bool type_is_packed(MPI_Datatype type);

/* One of the MPI_COMBINER_ constants. */
int type_origin(MPI_Datatype type);

MPI_Aint type_extent(MPI_Datatype type);

/* Copies between any two layouts of the same data. Returns an MPI error code. */
int typed_copy(const void *from, MPI_Count from_count, MPI_Datatype from_type, void *to,
               MPI_Count to_count, MPI_Datatype to_type);

/* Gives a buffer its number of blocks and its element size, and sums up its data. Returns false for
 * an invalid count or type. */
bool buffer_measure(struct mpi_buffer *b, int blocks, size_t *bytes);

/* Whether MPI would take the buffer's address and type. */
bool buffer_is_valid(const struct mpi_buffer *buffer);

/* As they would if both were packed. */
bool buffers_overlap(const struct mpi_buffer *a, const struct mpi_buffer *b);

char *block_start(const struct mpi_buffer *buffer, int block);
MPI_Count block_count(const struct mpi_buffer *buffer, int block);
size_t block_bytes(const struct mpi_buffer *buffer, int block);
size_t bytes_before(const struct mpi_buffer *buffer, int block); /* if packed */

/* The buffer's own memory if its data lies packed there, or else NULL. */
char *buffer_as_packed(const struct mpi_buffer *buffer);

/* These copy to or from `packed`, and return an MPI error code. */
enum packing { PACK, UNPACK };
int block_copy(const struct mpi_buffer *buffer, int block, enum packing way, char *packed);
int buffer_copy(const struct mpi_buffer *buffer, enum packing way, char *packed);

#endif
