/* Lists of parameters, or with an empty `type` of arguments. Each of MPI's arguments fills or fits
 * in a machine word, so one function of words can pass on any call of that length. */
#ifndef RONDO_PMPI_WORDS_H
#define RONDO_PMPI_WORDS_H

#define WORDS_1(type) type a
#define WORDS_2(type) WORDS_1(type), type b
#define WORDS_3(type) WORDS_2(type), type c
#define WORDS_4(type) WORDS_3(type), type d
#define WORDS_5(type) WORDS_4(type), type e
#define WORDS_6(type) WORDS_5(type), type f
#define WORDS_7(type) WORDS_6(type), type g
#define WORDS_8(type) WORDS_7(type), type h
#define WORDS_9(type) WORDS_8(type), type i
#define WORDS_10(type) WORDS_9(type), type j
#define WORDS_12(type) WORDS_10(type), type k, type l

#endif
