#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <thread>
#include <utility>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "frontend/io/input_paths.h"
#include "frontend/job/batch_job.h"
#include "frontend/job/prompt_job.h"
#include "launcher/commands.h"
#include "launcher/crash_signals.h"
#include "launcher/engine_counts.h"
#include "launcher/job_stopper.h"
#include "launcher/stop_signals.h"
#include "launcher/user_streams.h"
#include "runtime/bootstrap.h"
#include "runtime/log.h"
#include "runtime/plan_settings.h"
#include "runtime/runtime.h"
#include "runtime/version.h"

namespace infer_dist::launcher {
namespace {

frontend::JobOwner job_owner() {
  const char* job = std::getenv("SLURM_JOB_ID");
  const char* restarts = std::getenv("SLURM_RESTART_COUNT");
  return {dist::host_name(), job == nullptr ? "" : job,
          restarts == nullptr ? 0 : std::strtol(restarts, nullptr, 10)};
}

frontend::JobOrigin job_origin(const Options& options, const runtime::ModelFiles& model) {
  // These paths are only shown, so one that cannot be made absolute, in a deleted folder, is left empty.
  std::error_code ignored;
  const auto absolute = [&](const std::filesystem::path& path) {
    return std::filesystem::absolute(path, ignored).lexically_normal().string();
  };
  frontend::JobOrigin origin{.command = {"infer_dist"},
                             .directory = std::filesystem::current_path(ignored),
                             .model_path = absolute(model.checkpoint->path()),
                             .model_commit = model.hub_commit};
  origin.command.insert(origin.command.end(), options.flags.begin(), options.flags.end());
  for (const std::filesystem::path& input : frontend::expand_inputs(options.inputs, options.output))
    origin.inputs.push_back(input == "-" ? "-" : absolute(input));
  return origin;
}

// Hashes the model's files for the job's record, while the weights load. The thread is detached, so that an
// error need not wait until a large model has been read. That is why it shares ownership of the model.
std::shared_future<std::string> hash_in_background(std::shared_ptr<const runtime::ModelFiles> model) {
  std::packaged_task<std::string()> task([model = std::move(model)]() mutable {
    // Release the model before the result is ready. The main thread is then its last owner, and the files are
    // not closed on this thread while the process exits.
    return std::exchange(model, nullptr)->checkpoint->identity();
  });
  std::shared_future<std::string> hash = task.get_future();
  std::thread(std::move(task)).detach();
  return hash;
}

void check_prompt_flags(const Options& options, const frontend::ModelContext& context) {
  if (options.chat) context.chat.require_template();
  if (!options.chat && !options.config.requests.chat.chat_template.empty())
    throw InputError("--chat-template applies to --prompt only with --chat");
}

// A job's files, and the settings that must be the same when it is resumed.
frontend::JobOptions job_options(const Options& options, const runtime::Runtime& runtime,
                                 std::FILE* results) {
  const runtime::ModelConfig& wanted = options.config.model;
  const std::shared_ptr<const runtime::ModelFiles>& model = runtime.model();
  const frontend::ModelContext& context = runtime.context();
  const runtime::Placement& placement = runtime.placement();
  frontend::JobOptions job{
      .inputs = options.inputs,
      .reading = options.reading,
      .output = names_standard_output(options.output) ? "" : options.output,
      .overwrite = options.overwrite,
      .retry_failed = options.retry_failed,
      .retry_length = options.retry_length,
      .identity = {runtime::program_version(), placement.gpu ? placement.gpu->name : "CPU",
                   context.defaults.settings(), placement.reproducible_on},
      .owner = job_owner(),
      .origin = job_origin(options, *model),
      .signal_delay = signal_delay_after(options.inputs),
      .stream = results,
      .stream_passes_mpirun = mpirun_forwards_output()};
  job.reading.model = &context;
  std::map<std::string, std::string>& settings = job.identity.settings;
  settings.insert(context.chat.settings.begin(), context.chat.settings.end());
  settings["dtype"] = runtime::describe_precision(
      runtime::plan_settings(options.config, model->spec, placement.gpu.has_value()), model->spec);
  settings["load_format"] = wanted.random_weights ? "dummy" : "auto";
  settings["max_model_len"] = wanted.max_model_len ? std::to_string(*wanted.max_model_len) : "auto";
  if (model->other_tokenizer) settings["tokenizer"] = model->other_tokenizer->hash();
  // Another generation_config.json may name other EOS tokens, which the model's hash does not cover.
  if (options.config.requests.has_generation_config_folder())
    settings["eos_token_ids"] = fmt::format("{}", fmt::join(context.end_of_sequence_ids, ","));

  job.model.context_length = wanted.max_model_len.value_or(model->spec.max_positions);
  job.model.hash_in_record_v2 = [model] { return model->checkpoint->identity_in_record_v2(); };
  if (!job.output.empty()) job.model.hash = hash_in_background(model);
  return job;
}

// When a rank writes to stderr, Open MPI 5's launcher can move an unfinished line of stdout there. A rank
// can neither turn that off nor see whether it is off.
void warn_if_launcher_mixes_streams() {
  if (std::getenv("PRTE_LAUNCHED") == nullptr) return;
  runtime::say(
      "warning: this mpirun can lose parts of standard output unless it is given --output :raw; "
      "results in a file (-o) are safe");
}

int32_t exit_code_of(const frontend::BatchJob& job) {
  if (!job.finished()) return exit_code::stopped;
  return job.finished()->all_failed() ? exit_code::only_errors : exit_code::complete;
}

}  // namespace

int run_job(const dist::World& world, const Options& options) {
  runtime::RuntimeConfig config = options.config;
  std::FILE* const results = reserve_standard_output(config.dump_graph);

  Communicator& ranks = world.ranks();
  std::optional<frontend::BatchJob> batch;  // only on rank 0, and not for --prompt
  // The stopper starts before the Runtime, so that a signal or the time limit also ends a long download.
  JobStopper stopper(world, options.time_limit);
  runtime::Runtime runtime(config, world);

  // Open the job's files before loading, so that wrong input or a complete job costs no time.
  constexpr int32_t undecided = -1;
  int32_t code = undecided;
  dist::run_on_first(ranks, [&] {
    if (options.prompt) {
      check_prompt_flags(options, runtime.context());
    } else {
      batch.emplace(job_options(options, runtime, results));
    }
    if (!batch || !batch->writes_files()) warn_if_launcher_mixes_streams();
    if (!batch) return;
    if (batch->finished()) code = exit_code_of(*batch);
    stopper.attach(*batch);
  });
  ranks.broadcast(&code, 1, DType::int32, 0);
  if (code != undecided) return code;

  const auto generate = [&] {
    code = exit_code::complete;
    if (!batch)
      return frontend::run_prompt_job(*options.prompt, options.chat, runtime.context(), runtime, results);
    batch->run(runtime.context(), runtime, runtime.placement().threads);
    code = exit_code_of(*batch);
  };
  runtime::abort_on_lone_failure(world, [&] {
    runtime.load();
    const CrashSignals crashes([&] { stopper.report_crash(); });
    try {
      const engine::EngineCounts counts = runtime.drive(generate);
      if (runtime.is_first()) print_engine_counts(counts, config.speculation.has_value());
    } catch (const dist::SharedFailure&) {
      throw;
    } catch (const std::exception&) {
      // On rank 0 the BatchJob records crashes itself, since only it can tell an engine failure from an I/O
      // error on its files.
      if (!runtime.is_first()) stopper.report_crash();
      throw;
    }
  });
  ranks.broadcast(&code, 1, DType::int32, 0);
  return code;
}

}  // namespace infer_dist::launcher
