/* The shared libraries that a compiled file loads from the user's folders, found as ld.so(8) finds
 * them. ldd would run the loader that the file names. */
#include "os/descriptors.h"
#include "places.h"
#include "scan.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SEGMENTS = 64, MOST_DYNAMIC_ENTRIES = 512 };

/* ---- Reading ELF ---- */

struct elf_file {
  int fd;
  ElfW(Phdr) segments[MOST_SEGMENTS]; /* the unused ones are zero, as with the entries */
  ElfW(Dyn) entries[MOST_DYNAMIC_ENTRIES];
};

struct elf_needs {
  struct texts libraries;
  const char *rpath, *runpath; /* or NULL */
};

static bool read_tables(struct elf_file *f) {
  ElfW(Ehdr) header;
  if (pread(f->fd, &header, sizeof header, 0) != sizeof header ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof *f->segments ||
      header.e_phnum > MOST_SEGMENTS ||
      pread(f->fd, f->segments, header.e_phnum * sizeof *f->segments, (off_t)header.e_phoff) < 0)
    return false;
  for (int i = 0; i < MOST_SEGMENTS; i++)
    if (f->segments[i].p_type == PT_DYNAMIC)
      return pread(f->fd, f->entries, sizeof f->entries, (off_t)f->segments[i].p_offset) > 0;
  return false;
}

static const char *string_at(const struct elf_file *f, ElfW(Addr) address) {
  char text[PATH_MAX] = "";
  for (const ElfW(Phdr) *p = f->segments; p < f->segments + MOST_SEGMENTS; p++)
    if (p->p_type == PT_LOAD && address - p->p_vaddr < p->p_filesz &&
        pread(f->fd, text, sizeof text - 1, (off_t)(address - p->p_vaddr + p->p_offset)) > 0)
      break;
  return text_format("%s", text);
}

static struct elf_needs read_needs(const char *path) {
  struct elf_needs needs = {0};
  struct elf_file f = {.fd = open(path, O_RDONLY | O_CLOEXEC)};
  bool is_dynamic = f.fd >= 0 && read_tables(&f);
  ElfW(Addr) strings = 0;
  int count = 0;
  for (; is_dynamic && count < MOST_DYNAMIC_ENTRIES && f.entries[count].d_tag != DT_NULL; count++)
    if (f.entries[count].d_tag == DT_STRTAB)
      strings = f.entries[count].d_un.d_ptr;
  for (const ElfW(Dyn) *e = f.entries; e < f.entries + count; e++) {
    if (e->d_tag == DT_NEEDED)
      texts_add(&needs.libraries, string_at(&f, strings + e->d_un.d_val));
    else if (e->d_tag == DT_RPATH)
      needs.rpath = string_at(&f, strings + e->d_un.d_val);
    else if (e->d_tag == DT_RUNPATH)
      needs.runpath = string_at(&f, strings + e->d_un.d_val);
  }
  descriptor_close(&f.fd);
  return needs;
}

/* ---- Searching ---- */

/* `file` is the one whose folder $ORIGIN means. */
static void add_folders(struct texts *folders, const struct scan_scope *s, const char *file,
                        const char *list) {
  struct texts entries = path_list(".", list);
  for (size_t i = 0; i < entries.count; i++) {
    const char *entry = entries.items[i];
    bool has_origin = text_starts_with(entry, "$ORIGIN") || text_starts_with(entry, "${ORIGIN}");
    texts_add(folders, has_origin
                           ? path_from(path_origin(file), text_format(".%s", strchrnul(entry, '/')))
                           : path_from(s->folder, entry));
  }
}

static const char *find_library(const struct scan_scope *s, const struct texts *folders,
                                const char *name) {
  if (strchr(name, '/'))
    return path_from(s->folder, name);
  for (size_t i = 0; i < folders->count; i++)
    if (path_is_file(path_from(folders->items[i], name)))
      return path_from(folders->items[i], name);
  return NULL;
}

/* Vendors put their toolkits in /opt. The ranks compare their builds of rondo when they meet. */
static bool is_users_library(const char *path) {
  return path && !path_is_systems(path) && !path_is_in_packages(path) && !path_environment(path) &&
         !text_starts_with(path_portable(path), "/opt/") &&
         !text_starts_with(basename(path), "librondo");
}

static void scan_needs(const struct scan_scope *s, const char *path, const struct texts *inherited,
                       struct texts *loaded) {
  struct elf_needs needs = read_needs(path);
  struct texts rpaths = {0}, folders = {0};
  add_folders(&rpaths, s, path, needs.runpath ? NULL : needs.rpath);
  texts_add_all(&rpaths, inherited->items);
  texts_add_all(&folders, needs.runpath ? NULL : rpaths.items);
  add_folders(&folders, s, path, scope_variable(s, "LD_LIBRARY_PATH"));
  add_folders(&folders, s, path, needs.runpath);

  struct texts found = {0};
  for (size_t i = 0; i < needs.libraries.count; i++) {
    const char *name = needs.libraries.items[i], *key = scope_key(s, "library", name);
    if (texts_has(loaded, name))
      continue;
    texts_add(loaded, name);
    const char *library = find_library(s, &folders, name);
    if (!is_users_library(library))
      findings_add(s->findings, (struct finding){key, FOUND_SYSTEMS, "", .identity = ""});
    else if (scope_note(s, key, library).kind == FOUND_FILE)
      texts_add(&found, library);
  }
  for (size_t i = 0; i < found.count; i++)
    scan_needs(s, found.items[i], &rpaths, loaded);
}

void scan_libraries(struct scan_scope s, const char *path) {
  s.key = scope_key(&s, "loader of", basename(path));
  scan_needs(&s, path, &(struct texts){0}, &(struct texts){0});
}
