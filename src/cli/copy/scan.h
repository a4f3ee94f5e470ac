/* Lists a source, and decides what becomes of each link in it:
 *
 *   It leads into the source    A relative link, to the same place in the copy.
 *   It leads out, by a relative path, to a file
 *                               That file. A snapshot in Hugging Face's cache is made of these.
 *   It leads out otherwise      The same link, which every machine must be able to follow. It may
 *                               name a system's interpreter, or a data set of any size.
 *   It leads nowhere            The same link.
 */
#ifndef RONDO_CLI_COPY_SCAN_H
#define RONDO_CLI_COPY_SCAN_H

#include "manifest.h"

#include <dirent.h>

/* Reads no file's contents. A link at the top is always followed. `m` starts zeroed. */
problem scan_source(const char *path, bool follows_links, struct manifest *m);

/* As scandir, in order of name, and without ".", ".." or staging folders. */
int scan_folder(const char *path, struct dirent ***children);

problem scan_changed(const char *source, const char *path);

#endif
