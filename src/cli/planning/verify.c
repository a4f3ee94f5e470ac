/* rondo verify: checks a file of transfers from any source. */
#include "model.h"

static int run(int argc, const char **argv) {
  struct model_flags shared = {0};
  const struct poptOption options[] = {model_options(&shared), POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, 2);
  struct model model;
  model_read(&model, &shared, words.items[0], "0");
  model_need_one(&model, "verify");

  rondo_transfers_report v = {.size = sizeof v};
  cli_progress("verifying %s", words.items[1]);
  rondo_status status =
      rondo_verify_transfers(model.networks->network, &model.call, words.items[1], &v);
  cli_progress_end();
  if (status == RONDO_FAULTY)
    cli_print_json(json_pack("{s:b,s:s}", "verified", false, "fault", rondo_last_error()));
  cli_check(status);

  model.call.bytes = v.bytes;
  if (cli_json) {
    cli_print_json(json_pack("{s:b,s:I,s:I,s:I,s:f,s:b}", "verified", true, "bytes",
                             (json_int_t)v.bytes, "transfers", (json_int_t)v.transfers, "steps",
                             (json_int_t)v.steps, "time_s", v.time, "same_bits", v.same_bits));
  } else {
    model_print_heading(&model);
    printf("verified   yes%s\ntransfers  %zu\nsteps      %zu\ntime       %s\n",
           v.same_bits ? "" : ", but ranks add up in different orders, so floats may differ",
           v.transfers, v.steps, cli_time(v.time).text);
  }
  model_free(&model);
  return 0;
}

const struct command verify_command = {
    .name = "verify",
    .summary = "Check a CSV file of transfers, and name its first fault",
    .description = "Checks that the transfers in FILE carry out the collective on the topology.\n"
                   "FILE is CSV with the header step,from,to,offset,bytes,action, as rondo plan\n"
                   "writes it with --transfers.\n",
    .usage = "COLLECTIVE FILE -t TOPOLOGY [--bytes SIZE] [OPTION...]",
    .example = "allreduce schedule.csv -t torus:4x4 --bytes 4MiB",
    .run = run,
};
