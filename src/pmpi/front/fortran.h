/* Brings Fortran's calls to the drop-in. */
#ifndef RONDO_PMPI_FORTRAN_H
#define RONDO_PMPI_FORTRAN_H

#include "core.h"

/* In each library of Fortran bindings that is loaded, points a call of PMPI_X at what `find` gives
 * for "MPI_X", unless that is NULL. */
void fortran_redirect(any_function *(*find)(const char *name));

#endif
