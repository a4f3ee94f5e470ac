/* Following a command to the files that it would run, by reading them and never by running them.
 *
 * Every branch of a script counts, and a name that only the running program can know is passed
 * over. A name that leads nowhere is a finding too, since it may lead somewhere on another machine.
 * Lists of words end with NULL. */
#ifndef RONDO_CLI_CHECKS_SCAN_H
#define RONDO_CLI_CHECKS_SCAN_H

#include "findings.h"

/* From this process's folder and environment. Exits if that takes too long. */
struct findings scan_job(const char *const *command);

/* ---- scope.c ---- */

/* Stands in a word for what only the running program can know. No path has it. */
#define UNKNOWN "\1"

/* What a process would have. A copy is a child's, whose changes its parent does not see. */
struct scan_scope {
  struct findings *findings;
  const char *key; /* of the file that is being read, from which the keys of its names are made */
  const char *folder;
  const struct assignment *assignments; /* over this process's environment */
  const char *input;                    /* a here-document; or NULL */
  const char *python;                   /* the interpreter that has led here; or NULL */
  bool is_managed;                      /* a tool such as uv picks the interpreter */
  const struct script_chain *scripts;   /* that have led here */
  int depth;
};

/* Or NULL. */
const char *scope_variable(const struct scan_scope *s, const char *name);
void scope_set(struct scan_scope *s, const char *name, const char *value);

/* Takes a word such as A=1, or returns false. */
bool scope_assign(struct scan_scope *s, const char *word);

/* Puts a folder first in PATH. */
void scope_prefer(struct scan_scope *s, const char *folder);

/* The file that a command's first word names; or NULL if PATH has none. */
const char *scope_find_program(const struct scan_scope *s, const char *word);

/* Such as "module" and "pkg.train". */
const char *scope_key(const struct scan_scope *s, const char *role, const char *name);

/* Notes a file that would run, under a key. */
struct finding scope_note(const struct scan_scope *s, const char *key, const char *path);

/* Notes a script and makes it the scope's own, unless it has led here. Returns its kind. */
enum finding_kind scope_enter(struct scan_scope *s, const char *path);

/* A file's text; or "" if it is binary, or too large to be source code. */
const char *source_text(struct pool *pool, const char *path);

/* ---- command.c ---- */

/* `patterns` are a shell's, with "|" between them. */
bool word_matches(const char *word, const char *patterns);

void scan_command(struct scan_scope s, const char *const *words);

/* For a program that may do anything with its arguments. Only those count that look like code. */
void scan_arguments(struct scan_scope s, const char *const *words);

/* For a program such as torchrun, where they may also name a module. */
void scan_launchers_arguments(struct scan_scope s, const char *const *words);

/* ---- python.c ---- */

void scan_python_command(struct scan_scope s, const char *const *words);
enum finding_kind scan_python_script(struct scan_scope s, const char *path);
enum finding_kind scan_python_module(struct scan_scope s, const char *name);

/* ---- shell.c ---- */

void scan_shell_arguments(struct scan_scope s, const char *const *words);
void scan_shell_script(struct scan_scope s, const char *path, const char *const *arguments);

/* ---- libraries.c ---- */

/* Those that a compiled file loads, and theirs. */
void scan_libraries(struct scan_scope s, const char *path);

/* A file of settings, which may be meant to differ. */
void scan_configuration(struct scan_scope s, const char *path);

#endif
