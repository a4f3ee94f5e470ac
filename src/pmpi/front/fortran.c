/* An MPI's Fortran bindings turn handles, MPI_IN_PLACE and array descriptors into C's, and then
 * call the C function. But mostly they call it by its profiling name, which passes the drop-in by.
 * So the slots that the loader has filled for those calls are pointed at the ordinary names. That
 * serves mpif.h, `use mpi` and `use mpi_f08` alike, and leaves the conversions to the MPI. */
#include "fortran.h"

#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Open MPI's, MPICH's, and Debian's name for MPICH's. */
static const char *const bindings[] = {"/libmpi_mpifh", "/libmpi_usempi", "/libmpifort",
                                       "/libmpichfort"};

struct library {
  any_function *(*find)(const char *name);
  const struct dl_phdr_info *loaded;
  const Elf64_Dyn *dynamic;
  uintptr_t sealed_start, sealed_end; /* what the loader has made read-only since */
};

static void *at(uintptr_t address) {
  return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static uintptr_t page_of(uintptr_t address) { return address & -(uintptr_t)getpagesize(); }

static uintptr_t value_of(const struct library *l, Elf64_Sxword tag) {
  for (const Elf64_Dyn *entry = l->dynamic; entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == tag)
      return entry->d_un.d_val;
  return 0;
}

/* Some loaders add the base to these entries, and some do not. */
static void *table_of(const struct library *l, Elf64_Sxword tag) {
  uintptr_t value = value_of(l, tag), base = l->loaded->dlpi_addr;
  return at(value < base ? base + value : value);
}

static void overwrite(const struct library *l, uintptr_t slot, any_function *function) {
  any_function **target = at(slot);
  if (*target == function)
    return;
  bool is_sealed = slot >= l->sealed_start && slot < l->sealed_end;
  if (is_sealed && mprotect(at(page_of(slot)), 1, PROT_READ | PROT_WRITE) != 0) {
    fprintf(stderr, "rondo: cannot take the calls of %s: %m\n", l->loaded->dlpi_name);
    return;
  }
  *target = function;
  if (is_sealed)
    mprotect(at(page_of(slot)), 1, PROT_READ);
}

static void redirect_table(const struct library *l, Elf64_Sxword table, Elf64_Sxword size) {
  const Elf64_Sym *symbols = table_of(l, DT_SYMTAB);
  const char *names = table_of(l, DT_STRTAB);
  const Elf64_Rela *first = table_of(l, table), *end = first + value_of(l, size) / sizeof *first;
  for (const Elf64_Rela *r = first; r < end; r++) {
    const char *name = names + symbols[ELF64_R_SYM(r->r_info)].st_name;
    any_function *function = strncmp(name, "PMPI_", 5) == 0 ? l->find(name + 1) : NULL;
    if (function)
      overwrite(l, l->loaded->dlpi_addr + r->r_offset, function);
  }
}

static bool has_bindings(const char *path) {
  for (size_t i = 0; i < sizeof bindings / sizeof *bindings; i++)
    if (strstr(path, bindings[i]))
      return true;
  return false;
}

static int visit(struct dl_phdr_info *loaded, __attribute__((unused)) size_t size, void *context) {
  if (!has_bindings(loaded->dlpi_name))
    return 0;
  struct library l = {((struct library *)context)->find, .loaded = loaded};
  for (const Elf64_Phdr *p = loaded->dlpi_phdr; p < loaded->dlpi_phdr + loaded->dlpi_phnum; p++) {
    uintptr_t start = loaded->dlpi_addr + p->p_vaddr;
    if (p->p_type == PT_DYNAMIC)
      l.dynamic = at(start);
    if (p->p_type == PT_GNU_RELRO) {
      l.sealed_start = page_of(start);
      l.sealed_end = page_of(start + p->p_memsz);
    }
  }
  if (l.dynamic) {
    redirect_table(&l, DT_JMPREL, DT_PLTRELSZ);
    redirect_table(&l, DT_RELA, DT_RELASZ);
  }
  return 0;
}

void fortran_redirect(any_function *(*find)(const char *name)) {
  dl_iterate_phdr(visit, &(struct library){.find = find});
}
