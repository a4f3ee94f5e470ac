/* Figures 1.1 and 1.2 of Bodlaender (1985), from measurements.
 *
 * The mean is over random rings, under unit delays. The worst is only the worst seen: on those, and
 * on the rings that are known to be hard, under every schedule. */
#include "base/chart.h"
#include "base/util.h"
#include "protocol/elections/elections.h"
#include "study/ring/setup.h"

#include <rondo/election.h>

#include <string.h>

enum { SMALLEST_RING = 8, LARGEST_RING = 4096, MOST_SIZES = 10 };

static const struct surveyed_algorithm {
  const rondo_protocol *protocol;
  const char *printed_mean, *printed_worst;
  const char *absent_title;
  bool absent_is_bidirectional;
} entries[] = {
    {.protocol = &le_lann_protocol, "n^2", "n^2"},
    {.protocol = &chang_roberts_protocol, "n H(n)", "0.5 n^2"},
    {.protocol = &peterson_basic_protocol},
    {.protocol = &peterson_protocol, "0.943 n log n", "1.44 n log n"},
    {.protocol = &dkr_basic_protocol},
    {.protocol = &dkr_protocol},
    {.protocol = NULL, "0.967 n log n", "1.356 n log n", "Dolev, Klawe and Rodeh 1982, 1.356"},
    {.protocol = &late_promotion_protocol},
    {.protocol = &higham_przytycka_protocol},
    {.protocol = &ghs_protocol, NULL, "5 n log n"},
    {.protocol = &hirschberg_sinclair_protocol, NULL, "8 n log n"},
    {.protocol = NULL, NULL, "3 n log n", "Burns 1980", true},
    {.protocol = &alternating_probes_protocol},
    {.protocol = &franklin_protocol, NULL, "2 n log n"},
    {.protocol = &korach_rotem_santoro_protocol, "0.70 n H(n)", "0.5 n^2"},
    {.protocol = &santoro_korach_rotem_protocol, NULL, "1.89 n log n"},
    {.protocol = &bodlaender_van_leeuwen_protocol, "0.70 n H(n)", "0.25 n^2"},
    {.protocol = &van_leeuwen_tan_protocol, NULL, "1.44 n log n"},
    {.protocol = NULL, NULL, "1.44 n log n", "Moran, Shalom and Zaks 1985", true},
};
enum { ROWS = COUNT_OF(entries) };

struct ring_survey {
  size_t sizes;
  double nodes[MOST_SIZES];
  double mean[ROWS][MOST_SIZES], worst[ROWS][MOST_SIZES]; /* divided by n log n */
  rondo_survey_row rows[ROWS];
};

static rondo_status measure(rondo_election election, uint64_t runs, rondo_summary *summary) {
  *summary = (rondo_summary){.size = sizeof *summary};
  TRY(rondo_elect_many(&election, runs, summary));
  if (summary->deadlocks + summary->faults)
    return FAIL(RONDO_FAULTY, "%s failed on %zu nodes", election.protocol->name, summary->nodes);
  return RONDO_OK;
}

static rondo_status raise_worst_on_ring(rondo_election election, double *worst) {
  static const char *const schedules[] = {"unit", "newest", "smallest", "blocks"};
  /* On a unidirectional ring, the schedule cannot change what is sent. */
  size_t schedule_count = election.protocol->bidirectional ? COUNT_OF(schedules) : 1;
  for (size_t schedule = 0; schedule < schedule_count; schedule++) {
    election.schedule = schedules[schedule];
    rondo_summary summary;
    TRY(measure(election, 1, &summary));
    *worst = fmax(*worst, (double)summary.most_messages);
  }
  return RONDO_OK;
}

static rondo_status raise_worst(rondo_election election, double *worst) {
  char pieces[32], leftwards[LARGEST_RING + 1] = "";
  snprintf(pieces, sizeof pieces, "pieces:%zux2", election.nodes / 2);
  const char *const rings[] = {"random",
                               "ascending",
                               "descending",
                               "bit-reversed",
                               "fibonacci",
                               "alternating",
                               election.nodes % 2 ? NULL : pieces};
  /* A first coin picks a direction, and it is worst if all pick the same. */
  if (election.protocol->randomized)
    election.coins = memset(leftwards, '0', election.nodes);
  for (size_t ring = 0; ring < COUNT_OF(rings); ring++) {
    election.ring = rings[ring];
    TRY(raise_worst_on_ring(election, worst));
  }
  return RONDO_OK;
}

static rondo_status fill_row(struct ring_survey *survey, size_t index, uint64_t runs,
                             uint64_t seed) {
  const struct surveyed_algorithm *entry = &entries[index];
  const rondo_protocol *protocol = entry->protocol;
  rondo_survey_row *row = &survey->rows[index];
  *row = (rondo_survey_row){.bidirectional =
                                protocol ? protocol->bidirectional : entry->absent_is_bidirectional,
                            .title = protocol ? protocol->title : entry->absent_title,
                            .protocol = protocol,
                            .printed_mean = entry->printed_mean,
                            .printed_worst = entry->printed_worst};
  for (size_t size = 0; protocol && size < survey->sizes; size++) {
    double nodes = survey->nodes[size];
    rondo_election election = {
        .size = sizeof election, .protocol = protocol, .seed = seed, .nodes = (size_t)nodes};
    rondo_summary summary;
    /* Le Lann's count never varies, and its runs are by far the longest. */
    TRY(measure(election, protocol == &le_lann_protocol ? 1 : runs, &summary));
    row->mean = summary.mean_messages;
    row->standard_error = summary.standard_error;
    row->worst = (double)summary.most_messages;
    TRY(raise_worst(election, &row->worst));
    survey->mean[index][size] = row->mean / (nodes * log2(nodes));
    survey->worst[index][size] = row->worst / (nodes * log2(nodes));
  }
  return RONDO_OK;
}

static struct chart make_chart(const struct ring_survey *survey, bool bidirectional, bool worst,
                               struct chart_series *series) {
  static const char *const titles[2][2] = {
      {"Figure 1.1, unidirectional rings: the mean, but for Le Lann's n^2",
       "Figure 1.1, unidirectional rings: the worst seen"},
      {"Figure 1.2, bidirectional rings: the mean",
       "Figure 1.2, bidirectional rings: the worst seen"}};
  struct chart chart = {
      .title = titles[bidirectional][worst],
      .x = {.label = "nodes, n", .scale = CHART_LOG2},
      .y = {.label = "messages / (n log n)", .scale = worst ? CHART_LOG2 : CHART_LINEAR},
      .series = series};
  for (size_t i = 0; i < ROWS; i++) {
    const rondo_survey_row *row = &survey->rows[i];
    if (row->protocol && row->bidirectional == bidirectional &&
        (worst || row->protocol != &le_lann_protocol))
      series[chart.series_count++] =
          (struct chart_series){.name = row->title,
                                .x = survey->nodes,
                                .y = worst ? survey->worst[i] : survey->mean[i],
                                .count = survey->sizes,
                                .colour = svg_colour(i)};
  }
  return chart;
}

static rondo_status draw(const struct ring_survey *survey, FILE *svg) {
  struct chart charts[4];
  struct chart_series series[COUNT_OF(charts)][ROWS];
  for (size_t i = 0; i < COUNT_OF(charts); i++)
    charts[i] = make_chart(survey, i / 2, i % 2, series[i]);
  return chart_write(svg, charts, COUNT_OF(charts));
}

rondo_status rondo_survey(size_t nodes, uint64_t runs, uint64_t seed, FILE *svg,
                          rondo_survey_function *report, void *context) {
  NEED(report);
  if (nodes < SMALLEST_RING || nodes > LARGEST_RING)
    return FAIL(nodes < SMALLEST_RING ? RONDO_INVALID : RONDO_TOO_LARGE,
                "a survey's largest ring must have %d to %d nodes, not %zu", SMALLEST_RING,
                LARGEST_RING, nodes);
  TRY(check_runs(runs, nodes));
  struct ring_survey survey = {0};
  for (size_t size = SMALLEST_RING; size < nodes; size *= 2)
    survey.nodes[survey.sizes++] = (double)size;
  survey.nodes[survey.sizes++] = (double)nodes;
  for (size_t row = 0; row < ROWS; row++) {
    TRY(fill_row(&survey, row, runs, seed));
    report(&survey.rows[row], context);
  }
  return svg ? draw(&survey, svg) : RONDO_OK;
}
