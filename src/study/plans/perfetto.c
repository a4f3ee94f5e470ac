/* Every name is the program's own, so nothing here needs escaping. */
#include "study/plans/perfetto.h"

#include "base/text_file.h"

#include <math.h>

static int track(int port, enum op_kind kind) { return port == NO_PORT ? 1 : 2 + 2 * port + kind; }

static void open_name(FILE *file, const char *of, int rank, int thread) {
  fprintf(
      file,
      ",\n{\"name\":\"%s_name\",\"ph\":\"M\",\"ts\":0,\"pid\":%d,\"tid\":%d,\"args\":{\"name\":",
      of, rank, thread);
}

void perfetto_begin(FILE *file, const rondo_topology *topology) {
  fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
        "{\"name\":\"process_sort_index\",\"ph\":\"M\",\"ts\":0,\"pid\":0,\"tid\":1,"
        "\"args\":{\"sort_index\":0}}",
        file);
  for (int rank = 0; rank < topology->nodes; rank++) {
    open_name(file, "process", rank, track(NO_PORT, OP_COPY));
    fprintf(file, "\"rank %d\"}}", rank);
    open_name(file, "thread", rank, track(NO_PORT, OP_COPY));
    fputs("\"reducing and copying\"}}", file);
    for (int port = 0; port < topology_degree(topology, rank); port++)
      for (enum op_kind kind = OP_SEND; kind <= OP_RECEIVE; kind++) {
        open_name(file, "thread", rank, track(port, kind));
        fprintf(file, "\"port %d %s rank %d\"}}", port, kind == OP_SEND ? "to" : "from",
                port_peer(topology, rank, port));
      }
  }
}

/* Both ends are rounded to nanoseconds first, so that slices which touch do not come to overlap.
 * Whole numbers also keep the locale's decimal point out. */
void perfetto_slice(FILE *file, const struct slice *slice) {
  static const char *const names[] = {"send", "receive", "copy", "reduce", "fold"};
  long long start = llround(slice->start * 1e9), length = llround(slice->end * 1e9) - start;
  fprintf(file,
          ",\n{\"name\":\"%s\",\"ph\":\"X\",\"ts\":%lld.%03lld,\"dur\":%lld.%03lld,\"pid\":%d,"
          "\"tid\":%d,\"args\":{\"step\":%d,\"bytes\":%zu}}",
          names[slice->kind], start / 1000, start % 1000, length / 1000, length % 1000, slice->rank,
          track(slice->port, slice->kind), slice->step, slice->bytes);
}

rondo_status perfetto_end(FILE *file) {
  fputs("\n]}\n", file);
  return file_status(file);
}
