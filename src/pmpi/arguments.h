/* Lists of parameters, or with an empty `type` of arguments. Each of MPI's arguments fills or fits
 * in a machine word, so one function of words can pass on any call of that length. */
#ifndef RONDO_PMPI_ARGUMENTS_H
#define RONDO_PMPI_ARGUMENTS_H

#define ARGUMENTS_1(type) type a
#define ARGUMENTS_2(type) ARGUMENTS_1(type), type b
#define ARGUMENTS_3(type) ARGUMENTS_2(type), type c
#define ARGUMENTS_4(type) ARGUMENTS_3(type), type d
#define ARGUMENTS_5(type) ARGUMENTS_4(type), type e
#define ARGUMENTS_6(type) ARGUMENTS_5(type), type f
#define ARGUMENTS_7(type) ARGUMENTS_6(type), type g
#define ARGUMENTS_8(type) ARGUMENTS_7(type), type h
#define ARGUMENTS_9(type) ARGUMENTS_8(type), type i
#define ARGUMENTS_10(type) ARGUMENTS_9(type), type j
#define ARGUMENTS_12(type) ARGUMENTS_10(type), type k, type l

#endif
