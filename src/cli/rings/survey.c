/* rondo survey: the mean and the worst case of every election algorithm, side by side. */
#include "rings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct survey_table {
  size_t nodes;
  double unit; /* n log n */
  int figure;  /* the one that is being printed: 1 or 2; or 0 */
  json_t *rows;
};

/* A printed figure is a factor, and then n log n, n H(n) or n^2. */
static double evaluate(const char *figure, size_t nodes) {
  char *term;
  double factor = strtod(figure, &term), n = (double)nodes, harmonic = 0;
  factor = term == figure ? 1 : factor;
  for (size_t i = 1; i <= nodes; i++)
    harmonic += 1 / (double)i;
  if (strstr(term, "H(n)"))
    return factor * n * harmonic;
  return factor * n * (strstr(term, "n^2") ? n : log2(n));
}

static struct label in_the_unit(const struct survey_table *l, const char *figure) {
  struct label label = {"      -"};
  if (figure)
    snprintf(label.text, sizeof label.text, "%7.3f = %s", evaluate(figure, l->nodes) / l->unit,
             figure);
  return label;
}

static void print_row(struct survey_table *l, const rondo_survey_row *row) {
  if (l->figure != 1 + row->bidirectional)
    printf("%s%-36s %16s  %-24s %10s  %s\n", l->figure ? "\n" : "",
           row->bidirectional ? "Figure 1.2, bidirectional" : "Figure 1.1, unidirectional", "mean",
           "printed", "worst seen", "printed");
  l->figure = 1 + row->bidirectional;
  struct label mean = in_the_unit(l, row->printed_mean), worst = in_the_unit(l, row->printed_worst);
  if (row->protocol)
    printf("%-36s %7.3f +- %.3f  %-24s %10.3f  %s\n", row->title, row->mean / l->unit,
           row->standard_error / l->unit, mean.text, row->worst / l->unit, worst.text);
  else
    printf("%-36s %16s  %-24s %10s  %s\n", row->title, "absent", mean.text, "absent", worst.text);
}

static void list_row(const rondo_survey_row *row, void *context) {
  struct survey_table *l = context;
  json_t *object =
      json_pack("{s:s?,s:s,s:b,s:s?,s:s?}", "algorithm", row->protocol ? row->protocol->name : NULL,
                "title", row->title, "bidirectional", row->bidirectional, "printed_mean",
                row->printed_mean, "printed_worst", row->printed_worst);
  if (row->protocol)
    json_object_update_new(object,
                           json_pack("{s:f,s:f,s:I}", "mean_messages", row->mean, "standard_error",
                                     row->standard_error, "most_messages", (json_int_t)row->worst));
  json_array_append_new(l->rows, object);
  if (cli_prints_table())
    print_row(l, row);
}

static int run(int argc, const char **argv) {
  const char *nodes_text = "1024", *runs_text = "100", *seed = NULL, *path = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("nodes", 'n', &nodes_text, "N", "the size of the largest ring (default: 1024)"),
      CLI_TEXT("runs", 0, &runs_text, "R",
               "the number of random rings of each size (default: 100)"),
      CLI_TEXT("seed", 0, &seed, "S", "the first random seed (default: 1)"),
      CLI_OUTPUT("svg", 0, &path, "plot the results as SVG, for every size from 8 nodes up"),
      CLI_JSON,
      POPT_TABLEEND};
  cli_parse(argc, argv, options, 0, 0);
  size_t nodes = rings_nodes(nodes_text);
  long long runs = cli_number("--runs", runs_text, 1, INT64_MAX);
  struct survey_table l = {nodes, (double)nodes * log2((double)nodes), .rows = json_array()};
  FILE *svg = cli_create(path);
  cli_check(rondo_survey(nodes, runs, rings_seed(seed), svg, list_row, &l));
  cli_close(svg, path);
  if (cli_prints_table())
    printf("\nAll figures are messages / (n log n) at n = %zu; means are over %lld random "
           "rings.\nThe printed ones, from Bodlaender (1985), are asymptotic.\n",
           nodes, runs);
  cli_print_json(json_pack("{s:I,s:o}", "nodes", (json_int_t)nodes, "rows", l.rows));
  return 0;
}

const struct command survey_command = {
    .name = "survey",
    .summary = "Measure every election algorithm, beside the published figures",
    .description = "Runs each election algorithm on random rings, and prints its mean and worst\n"
                   "message counts beside those in Bodlaender (1985).\n",
    .usage = "[OPTION...]",
    .example = "-n 1024 --svg figures.svg",
    .run = run,
};
