#include <cstdlib>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "frontend/job/batch_job.h"
#include "frontend/job/prompt_job.h"
#include "launcher/commands.h"
#include "launcher/crash_signals.h"
#include "launcher/job_stopper.h"
#include "launcher/log.h"
#include "launcher/model_text.h"
#include "launcher/rank.h"
#include "launcher/replica_compiler.h"
#include "launcher/stop_signals.h"
#include "launcher/version.h"

namespace infer_dist {
namespace {

JobOwner job_owner() {
  const char* job = std::getenv("SLURM_JOB_ID");
  const char* restarts = std::getenv("SLURM_RESTART_COUNT");
  return {host_name(), job == nullptr ? "" : job,
          restarts == nullptr ? 0 : std::strtol(restarts, nullptr, 10)};
}

// The first rank's side of a job: everything about text and files.
struct Frontend : ModelText {
  std::optional<BatchJob> batch;

  Frontend(const Options& options, const ModelFiles& model, const Placement& placement)
      : ModelText(options, model) {
    if (options.chat) context.chat.require_template();
    if (options.prompt) return;

    JobIdentity identity{program_version(), placement.gpu ? placement.gpu->name : "CPU",
                         model.checkpoint->identity(), context.defaults.settings(),
                         placement.reproducible_on};
    identity.settings.insert(context.chat.settings.begin(), context.chat.settings.end());
    identity.settings["dtype"] =
        describe_precision(plan_settings(options, model.spec, placement.gpu.has_value()), model.spec);
    identity.settings["load_format"] = options.random_weights ? "dummy" : "auto";
    identity.settings["max_model_len"] =
        options.max_model_len ? std::to_string(*options.max_model_len) : "auto";
    batch.emplace(JobOptions{options.input, options.output, options.overwrite, options.retry_failed,
                             std::move(identity), job_owner()});
  }
};

// When a rank writes to stderr, Open MPI 5's launcher can move an unfinished line of stdout there. A rank
// can neither turn that off nor see whether it is off.
void warn_if_launcher_mixes_streams() {
  if (std::getenv("PRTE_LAUNCHED") == nullptr) return;
  say("warning: this mpirun can lose parts of standard output unless it is given --output :raw; "
      "results in a file (-o) are safe");
}

int32_t exit_code_of(const BatchJob& job) {
  if (!job.finished()) return exit_code::stopped;
  return job.finished()->all_failed() ? exit_code::only_errors : exit_code::complete;
}

}  // namespace

int run_job(const World& world, const Options& options) {
  Communicator& ranks = world.ranks();
  std::optional<Frontend> frontend;
  JobStopper stopper(world, options.time_limit);
  const Placement placement = place_rank(ranks, options);
  const ModelFiles model = open_model(ranks, options);

  constexpr int32_t undecided = -1;
  int32_t code = undecided;
  run_on_first(ranks, [&] {
    frontend.emplace(options, model, placement);
    if (!frontend->batch || !frontend->batch->writes_files()) warn_if_launcher_mixes_streams();
    if (!frontend->batch) return;
    if (frontend->batch->finished()) code = exit_code_of(*frontend->batch);
    stopper.attach(*frontend->batch);
  });
  ranks.broadcast(&code, 1, DType::int32, 0);
  if (code != undecided) return code;

  Rank rank(world.ranks(), options, placement, model);
  abort_on_lone_failure(world, [&] {
    if (frontend) frontend->print_defaults();
    rank.load();
    const CrashSignals crashes([&] { stopper.report_crash(); });
    const auto drive = [&](Generator& engine) {
      code = exit_code::complete;
      if (options.prompt)
        return run_prompt_job(*options.prompt, options.chat, frontend->context, engine, stdout);
      frontend->batch->run(frontend->context, engine, placement.threads);
      code = exit_code_of(*frontend->batch);
    };
    ReplicaCompiler compiler(options, model, frontend ? frontend->context.tokenizer : nullptr);
    try {
      const ServedCounts counts = rank.serve(drive, &compiler);
      if (frontend) print_engine_counts(counts, options);
    } catch (const SharedFailure&) {
      throw;
    } catch (const std::exception&) {
      // The first rank's job tells its engine's failures from those of its files.
      if (!frontend) stopper.report_crash();
      throw;
    }
  });
  ranks.broadcast(&code, 1, DType::int32, 0);
  return code;
}

}  // namespace infer_dist
