/* The verifier, for a schedule from any source. */
#include "base/sized.h"
#include "base/util.h"
#include "study/plans/study.h"
#include "study/plans/transfers_file.h"
#include "study/plans/verify.h"

/* The least buffer that holds all the transfers. */
static size_t implied_bytes(const row_list *rows, rondo_collective collective, int ranks) {
  size_t end = 0;
  for (size_t i = 0; i < rows->count; i++)
    end = MAX(end, rows->items[i].transfer.offset + rows->items[i].transfer.bytes);
  /* The last block of an all-to-all stays where it is. */
  if (collective == RONDO_ALLTOALL && ranks > 1)
    return divide_up(end, (size_t)ranks * ranks - 1) * ranks;
  return end;
}

static rondo_status add_row(struct pool *pool, struct schedule *s, const struct row *row) {
  const rondo_topology *t = s->topology;
  struct transfer transfer = row->transfer;
  if (MAX(row->from, row->to) >= t->nodes)
    return FAIL(RONDO_FAULTY, "there is no rank %d among %d", MAX(row->from, row->to), t->nodes);
  if (MAX(transfer.lanes.from, transfer.lanes.to) > t->nodes)
    return FAIL(RONDO_FAULTY, "there are no lanes past %d", t->nodes);
  transfer.arc = arc_between(t, row->from, row->to);
  if (transfer.arc < 0)
    return FAIL(RONDO_FAULTY, "no cable joins rank %d to rank %d", row->from, row->to);
  if (s->call.collective == RONDO_BARRIER)
    transfer = (struct transfer){0, 1, transfer.step, transfer.arc, .action = ACTION_REDUCE};
  if (transfer.offset + transfer.bytes > call_extent(&s->call))
    return FAIL(RONDO_FAULTY, "the transfer ends at %zu, past the data's end at %zu",
                transfer.offset + transfer.bytes, call_extent(&s->call));
  VECTOR_PUSH(pool, &s->transfers, transfer);
  return pool_status(pool);
}

/* A row that is impossible in itself may still come after a subtler fault. */
static rondo_status judge(struct pool *pool, const char *path, const row_list *rows,
                          struct schedule *s, struct schedule_verdict *verdict) {
  rondo_status of_rows = RONDO_OK;
  while (s->transfers.count < rows->count && of_rows == RONDO_OK)
    of_rows = add_row(pool, s, &rows->items[s->transfers.count]);
  const char *row_fault = pool_printf(pool, "%s", rondo_last_error());
  TRY(pool_status(pool));

  rondo_status status = verify_schedule(s, (struct region){0, call_extent(&s->call)}, verdict);
  if (status == RONDO_FAULTY && verdict->transfer < s->transfers.count)
    return FAIL(status, "%s, line %d: %s", path, rows->items[verdict->transfer].line,
                rondo_last_error());
  if (of_rows != RONDO_OK)
    return FAIL(of_rows, "%s, line %d: %s", path, rows->items[s->transfers.count].line, row_fault);
  return status == RONDO_OK ? status : FAIL(status, "%s: %s", path, rondo_last_error());
}

rondo_status rondo_verify_transfers(const rondo_network *network, const rondo_plan_options *options,
                                    const char *path, rondo_transfers_report *report) {
  NEED(network, options, path);
  SCOPED_POOL(pool);
  rondo_plan_options o;
  row_list rows = {0};
  struct schedule s = {.topology = network->network.topology};
  TRY(sized_read(&o, sizeof o, options, "rondo_plan_options"));
  TRY(study_call(network, &o, &s.call));
  TRY(transfers_file_read(&pool, path, &rows));
  if (o.bytes == 0 && o.collective != RONDO_BARRIER) {
    o.bytes = implied_bytes(&rows, o.collective, s.call.ranks);
    if (o.bytes == 0 || o.collective == RONDO_GATHER || o.collective == RONDO_SCATTER)
      return FAIL(RONDO_INVALID, "%s does not show how large the buffer is; state its bytes", path);
    TRY(study_call(network, &o, &s.call));
  }

  struct schedule_verdict found;
  struct messages messages;
  TRY(judge(&pool, path, &rows, &s, &found));
  rondo_transfers_report v = {
      .bytes = o.bytes, .transfers = rows.count, .same_bits = found.same_bits};
  for (size_t first = 0; first < s.transfers.count; first = schedule_step_end(&s, first))
    v.steps++;
  TRY(messages_build(&pool, &s, network->network.one_port, &messages));
  TRY(messages_time(&messages, &network->network, LINKS_OF_THE_MODEL, &v.time));
  return report ? sized_write(report, &v, sizeof v, "rondo_transfers_report") : RONDO_OK;
}
