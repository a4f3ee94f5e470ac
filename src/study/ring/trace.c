/* One run, delivery by delivery: as text, or as a space-time diagram. */
#include "base/svg.h"
#include "base/text_file.h"
#include "base/util.h"
#include "study/ring/ring.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_DRAWN_NODES = 128, MOST_DRAWN_MESSAGES = 20000, MOST_LABELLED_MESSAGES = 150 };
enum { MARGIN = 64, HEAD = 104, FOOT = 24 };

struct message_text {
  char text[160];
};

static const char *kind_name(const rondo_protocol *protocol, int kind) {
  return protocol->kinds && protocol->kinds[kind] ? protocol->kinds[kind] : "";
}

/* As in "PROBE(7, 2)". A long message is cut short. */
static struct message_text spell(const struct ring *ring, const struct envelope *envelope) {
  struct message_text out;
  char *end =
      out.text + sprintf(out.text, "%.40s(", kind_name(ring->node.protocol, envelope->kind));
  size_t i = 0;
  for (; i < envelope->length && end - out.text < 120; i++)
    end += sprintf(end, "%s%" PRIu64, i ? ", " : "", envelope->words[i]);
  sprintf(end, "%s)", i < envelope->length ? ", ..." : "");
  return out;
}

static void print_delivery(void *file, const struct ring *ring, const struct envelope *envelope) {
  const struct ring_node_memory *node = ring_memory(ring, envelope->to);
  size_t sender = ring_neighbour(ring->nodes, envelope->to, envelope->from);
  fprintf(file, "time %-4" PRIu32 " %3" PRIu32 "%c  %" PRIu64 " gets %s from %" PRIu64 "\n",
          node->clock, envelope->to, envelope->from == RONDO_LEFT ? 'l' : 'r', node->id,
          spell(ring, envelope).text, ring_memory(ring, sender)->id);
}

rondo_status rondo_elect_trace(const rondo_election *election, FILE *file) {
  NEED(file);
  SCOPED_POOL(pool);
  SCOPED_RING(ring);
  struct setup setup;
  TRY(setup_prepare(&pool, election, &setup));
  TRY(ring_open(&ring, &setup));
  ring.watch = print_delivery;
  ring.watcher = file;
  TRY(ring_run(&ring, &(rondo_outcome){0}));
  return file_status(file);
}

/* Positions run across, and time runs down. */
struct diagram {
  FILE *file;
  double column, row;
  bool labelled, coloured_by_kind;
  struct {
    uint32_t time, count;
  } last_sent[2 * MOST_DRAWN_NODES]; /* by link */
};

static struct svg_point place(const struct diagram *diagram, double position, double time) {
  return (struct svg_point){MARGIN + (position + 0.5) * diagram->column,
                            HEAD + time * diagram->row};
}

/* Messages that leave together are drawn a little apart. Returns how much later, in time. */
static double spread(struct diagram *diagram, const struct envelope *envelope) {
  size_t link = link_of(envelope);
  bool together = diagram->last_sent[link].time == envelope->time;
  diagram->last_sent[link].time = envelope->time;
  diagram->last_sent[link].count = together ? diagram->last_sent[link].count + 1 : 0;
  return fmin(0.8, 0.25 * diagram->last_sent[link].count);
}

static void draw_delivery(void *watcher, const struct ring *ring, const struct envelope *envelope) {
  struct diagram *diagram = watcher;
  double sender = (double)ring_neighbour(ring->nodes, envelope->to, envelope->from);
  double step = envelope->from == RONDO_LEFT ? 1 : -1;
  double lag = spread(diagram, envelope);
  double sent = envelope->time - 1 + lag, arrived = ring_memory(ring, envelope->to)->clock + lag;
  uint64_t first_word = envelope->length ? envelope->words[0] : 0;
  struct svg_pen pen = {svg_colour(diagram->coloured_by_kind ? envelope->kind : first_word), 1.3,
                        false};

  svg_begin_group(diagram->file, spell(ring, envelope).text);
  struct svg_point from = place(diagram, sender, sent);
  if (sender + step != envelope->to) { /* it leaves by one edge, and comes in by the other */
    svg_line(diagram->file, from, place(diagram, sender + step / 2, (sent + arrived) / 2), pen);
    from = place(diagram, envelope->to - step / 2, (sent + arrived) / 2);
  }
  svg_arrow(diagram->file, from, place(diagram, envelope->to, arrived), pen);
  if (diagram->labelled && envelope->length) {
    char label[24];
    snprintf(label, sizeof label, "%" PRIu64, first_word);
    struct svg_point at = place(diagram, sender + 0.25 * step, sent + 0.25 * (arrived - sent));
    at.y -= 8;
    svg_text(diagram->file, at, (struct svg_font){pen.colour, 9, .anchor = SVG_MIDDLE}, label);
  }
  svg_end_group(diagram->file);
}

static void draw_axes(const struct diagram *diagram, const struct setup *setup, uint64_t time) {
  char text[24];
  double nodes = (double)setup->given.nodes;
  uint64_t every = (uint64_t)ceil(16 / diagram->row);
  for (uint64_t tick = 0; tick <= time; tick += every) {
    struct svg_point left = place(diagram, -0.5, (double)tick);
    svg_line(diagram->file, left, place(diagram, nodes - 0.5, (double)tick),
             (struct svg_pen){SVG_FAINT, 0.5, false});
    snprintf(text, sizeof text, "%s%" PRIu64, tick ? "" : "time ", tick);
    left.x -= 8;
    svg_text(diagram->file, left, (struct svg_font){SVG_MUTED, 10, .anchor = SVG_END}, text);
  }
  for (size_t position = 0; position < setup->given.nodes; position++) {
    struct svg_point top = place(diagram, (double)position, 0);
    svg_line(diagram->file, top, place(diagram, (double)position, (double)time),
             (struct svg_pen){.colour = SVG_FAINT});
    snprintf(text, sizeof text, "%" PRIu64, setup->ids[position]);
    top.y -= 18;
    svg_text(diagram->file, top, (struct svg_font){.anchor = SVG_MIDDLE, .bold = true}, text);
  }
}

/* Returns its width, and draws it only if there is a file. */
static double draw_legend(FILE *file, const rondo_protocol *protocol) {
  double x = MARGIN;
  for (int kind = 0; protocol_kinds(protocol) > 1 && kind < protocol_kinds(protocol); kind++) {
    const char *name = *kind_name(protocol, kind) ? kind_name(protocol, kind) : protocol->name;
    struct svg_font font = {svg_colour(kind), 11, .bold = true};
    if (file)
      svg_text(file, (struct svg_point){x, 62}, font, name);
    x += svg_text_width(name, font) + 16;
  }
  return x;
}

static void describe(const rondo_outcome *outcome, char *text, size_t size) {
  char result[40] = "";
  if (outcome->has_answer || outcome->has_leader)
    snprintf(result, sizeof result, "%s %" PRIu64 ", ", outcome->has_answer ? "answer" : "leader",
             outcome->has_answer ? outcome->answer : outcome->leader);
  snprintf(text, size, "%s%" PRIu64 " messages%s%s", outcome->verdict ? "" : result,
           outcome->messages, outcome->verdict ? ": " : "", outcome->fault);
}

static double widest_id(const struct setup *setup) {
  char text[24];
  uint64_t largest = 0;
  for (size_t position = 0; position < setup->given.nodes; position++)
    largest = MAX(largest, setup->ids[position]);
  snprintf(text, sizeof text, "%" PRIu64, largest);
  return svg_text_width(text, (struct svg_font){.bold = true});
}

static struct diagram begin_diagram(FILE *file, const struct setup *setup,
                                    const rondo_outcome *outcome) {
  double nodes = (double)outcome->nodes, time = (double)outcome->time;
  struct diagram diagram = {.file = file,
                            .column = fmax(fmin(80, 900 / nodes), widest_id(setup) + 6),
                            .row = fmax(4, fmin(36, 1100 / (time + 1))),
                            .labelled =
                                outcome->messages + outcome->announcement <= MOST_LABELLED_MESSAGES,
                            .coloured_by_kind = protocol_kinds(setup->protocol) > 1};
  const char *title = setup->algorithm.title ? setup->algorithm.title : setup->algorithm.name;
  char summary[224];
  describe(outcome, summary, sizeof summary);
  struct svg_font title_font = {.size = 15, .bold = true}, plain = {0};
  double text_width = fmax(svg_text_width(title, title_font), svg_text_width(summary, plain));
  double width = MARGIN + fmax(nodes * diagram.column, text_width);
  svg_begin(file, fmax(width, draw_legend(NULL, setup->protocol)) + FOOT,
            HEAD + time * diagram.row + FOOT, title);
  svg_text(file, (struct svg_point){MARGIN, 20}, title_font, title);
  svg_text(file, (struct svg_point){MARGIN, 42}, plain, summary);
  draw_legend(file, setup->protocol);
  draw_axes(&diagram, setup, outcome->time);
  return diagram;
}

/* The first run finds the picture's size, and the second draws it. */
rondo_status rondo_elect_draw(const rondo_election *election, FILE *file) {
  NEED(file);
  SCOPED_POOL(pool);
  SCOPED_RING(ring);
  struct setup setup;
  rondo_outcome outcome = {0};
  TRY(setup_prepare(&pool, election, &setup));
  if (setup.given.nodes <= MOST_DRAWN_NODES)
    TRY(setup_run(&setup, &outcome));
  if (setup.given.nodes > MOST_DRAWN_NODES ||
      outcome.messages + outcome.announcement > MOST_DRAWN_MESSAGES)
    return FAIL(RONDO_TOO_LARGE, "a diagram has a limit of %d nodes and %d messages",
                MOST_DRAWN_NODES, MOST_DRAWN_MESSAGES);

  struct diagram diagram = begin_diagram(file, &setup, &outcome);
  TRY(ring_open(&ring, &setup));
  ring.watch = draw_delivery;
  ring.watcher = &diagram;
  TRY(ring_run(&ring, &outcome));
  for (size_t position = 0; position < ring.nodes; position++)
    if (ring_memory(&ring, position)->facts >> FACT_IS_LEADER & 1) {
      svg_begin_group(file, "declared itself leader");
      svg_circle(file, place(&diagram, (double)position, ring_memory(&ring, position)->clock), 5,
                 SVG_INK);
      svg_end_group(file);
    }
  return svg_end(file);
}
