/* Opening sockets, and closing descriptors. */
#ifndef RONDO_OS_DESCRIPTORS_H
#define RONDO_OS_DESCRIPTORS_H

#include <stddef.h>

/* Sockets that do not block, and that neither a child of fork nor a program after exec gets. Only
 * descriptor_close may close them. They return -1 and set errno on failure. */
int socket_open(int family);
int socket_open_datagram(int family);
int socket_accept(int listener);

/* Closes a descriptor unless it is -1, and makes it -1. */
void descriptor_close(int *fd);

/* Moves a new descriptor off 0, 1 and 2. If the host program has closed a standard stream, what it
 * prints must not land in a link. */
int descriptor_above_standard(int fd);

/* The most descriptors that this process may have open, and may pass to one poll. */
size_t descriptor_limit(void);

#endif
