#include <cstdlib>
#include <thread>
#include <utility>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "frontend/job/batch_job.h"
#include "frontend/job/prompt_job.h"
#include "launcher/commands.h"
#include "launcher/crash_signals.h"
#include "launcher/job_stopper.h"
#include "launcher/stop_signals.h"
#include "launcher/user_streams.h"
#include "runtime/log.h"
#include "runtime/model_text.h"
#include "runtime/rank.h"
#include "runtime/replica_compiler.h"
#include "runtime/version.h"

namespace infer_dist {
namespace {

JobOwner job_owner() {
  const char* job = std::getenv("SLURM_JOB_ID");
  const char* restarts = std::getenv("SLURM_RESTART_COUNT");
  return {host_name(), job == nullptr ? "" : job,
          restarts == nullptr ? 0 : std::strtol(restarts, nullptr, 10)};
}

// Nobody joins the thread, so that a refusal or a failure need not wait until a large model has been read.
// The thread shares the model for that reason.
std::shared_future<std::string> hash_in_background(std::shared_ptr<const ModelFiles> model) {
  std::packaged_task<std::string()> task([model = std::move(model)]() mutable {
    // Let go before the result is ready, so that a job that has waited for it is the one to close the files.
    return std::exchange(model, nullptr)->checkpoint->identity();
  });
  std::shared_future<std::string> hash = task.get_future();
  std::thread(std::move(task)).detach();
  return hash;
}

// The first rank's side of a job: everything about text and files.
struct Frontend : ModelText {
  std::optional<BatchJob> batch;

  Frontend(const Options& options, const std::shared_ptr<const ModelFiles>& model, const Placement& placement,
           std::FILE* results)
      : ModelText(options, *model) {
    if (options.chat) context.chat.require_template();
    if (options.prompt && !options.chat && !options.chat_flags.chat_template.empty())
      throw InputError("--chat-template applies to --prompt only with --chat");
    if (options.prompt) return;

    JobOptions job{.inputs = options.inputs,
                   .output = names_standard_output(options.output) ? "" : options.output,
                   .overwrite = options.overwrite,
                   .retry_failed = options.retry_failed,
                   .identity = {program_version(), placement.gpu ? placement.gpu->name : "CPU",
                                context.defaults.settings(), placement.reproducible_on},
                   .owner = job_owner(),
                   .signal_delay = signal_delay_after(options.inputs),
                   .stream = results,
                   .stream_passes_mpirun = mpirun_forwards_output()};
    std::map<std::string, std::string>& settings = job.identity.settings;
    settings.insert(context.chat.settings.begin(), context.chat.settings.end());
    settings["dtype"] =
        describe_precision(plan_settings(options, model->spec, placement.gpu.has_value()), model->spec);
    settings["load_format"] = options.random_weights ? "dummy" : "auto";
    settings["max_model_len"] = options.max_model_len ? std::to_string(*options.max_model_len) : "auto";

    job.model.context_length = options.max_model_len.value_or(model->spec.max_positions);
    job.model.hash_in_record_v2 = [model] { return model->checkpoint->identity_in_record_v2(); };
    if (!job.output.empty()) job.model.hash = hash_in_background(model);
    batch.emplace(std::move(job));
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

int run_job(const World& world, const Options& given) {
  Options options = given;
  std::FILE* const results = reserve_standard_output(options.dump_graph);

  Communicator& ranks = world.ranks();
  std::optional<Frontend> frontend;
  JobStopper stopper(world, options.time_limit);
  const Placement placement = place_rank(ranks, options);
  const auto shared_model = std::make_shared<const ModelFiles>(open_model(ranks, options));
  const ModelFiles& model = *shared_model;

  constexpr int32_t undecided = -1;
  int32_t code = undecided;
  run_on_first(ranks, [&] {
    frontend.emplace(options, shared_model, placement, results);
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
        return run_prompt_job(*options.prompt, options.chat, frontend->context, engine, results);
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
