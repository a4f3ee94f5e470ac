/* Paths that go from one machine to another, where the user's home may be elsewhere. */
#ifndef RONDO_CLI_HOME_H
#define RONDO_CLI_HOME_H

/* The folder that this process is in, by the name that the user's shell has for it. A link on the
 * way may be a plain folder on another machine, or lead elsewhere. Exits if there is none. */
const char *working_folder(void);

/* $HOME without a final slash; or NULL if that is not absolute, or is the root. */
const char *home_folder(void);

/* "~" or "~/REST" for an absolute path in the home, and else the path itself. */
const char *home_abbreviate(const char *path);

/* The reverse, on whichever machine this is. Exits if it needs a home and there is none. */
const char *home_expand(const char *path);

/* What a path in `other_home`, the home on another machine, means on this one: the same place in
 * this machine's home, unless more of the path exists as it is written, as on a shared disk. Any
 * other text comes back as it is. `other_home` may be NULL. */
const char *home_translate(const char *other_home, const char *path);

#endif
