#include <nlohmann/json.hpp>

#include "core/base/format.h"
#include "dist/agreement.h"
#include "frontend/job/time_left.h"
#include "frontend/journal/job_status.h"
#include "launcher/commands.h"
#include "launcher/shell_words.h"
#include "launcher/user_streams.h"

namespace infer_dist::launcher {
namespace {

std::string explain_state(const frontend::JobStatus& status) {
  using State = frontend::JobStatus::State;
  switch (status.state) {
    case State::starting:
    case State::running: return " as " + status.holder;
    case State::stopped: return " by a signal or the time limit; the same command goes on";
    case State::interrupted: return " by a failure or a kill; the same command goes on";
    case State::changed: return "; the job was complete, but its output is gone or has another size";
    case State::complete: break;
  }
  return "";
}

std::string describe_status(const std::string& output, const frontend::JobStatus& status) {
  std::string text = fmt::format("{}: {}{}\n", output, status.state_name(), explain_state(status));
  if (!status.record) return text;
  const frontend::JobRecord& record = *status.record;
  const int64_t done = record.counts.requests;
  if (record.total_requests > 0 && !record.complete())
    text += fmt::format("{} of {} requests are done ({}%)\n", done, record.total_requests,
                        done * 100 / record.total_requests);
  text += frontend::describe(record.counts) + "\n";
  if (const frontend::LatestRun& run = record.latest_run; run.seconds > 0) {
    text += fmt::format("latest run: {} elapsed, {:.2f} requests/s, {}",
                        frontend::format_duration(run.seconds), run.requests_per_second(),
                        frontend::format_token_rate(run.completion_tokens, run.prompt_tokens, run.seconds));
    if (const std::optional<double> left = status.seconds_left(); left && !record.complete())
      text += fmt::format("; {} left at that rate", frontend::format_duration(*left));
    text += "\n";
  }
  for (const std::string& remark : frontend::describe_remarks(record.counts, record.ignored_fields))
    text += remark + "\n";
  const frontend::JobOrigin& origin = record.origin;
  text += "model: " + quote(record.header.model);
  if (!origin.model_commit.empty()) text += ", commit " + origin.model_commit;
  if (origin.command.empty()) return text + "\n";
  return text +
         fmt::format("\ndirectory: {}\ncommand: {}\n", origin.directory, shell_command(origin.command));
}

// docs/jobs.md lists the keys. A value that is not known is null.
std::string status_json(const frontend::JobStatus& status) {
  using Json = nlohmann::json;
  const Json record = status.record ? Json::parse(frontend::record_text(*status.record)) : Json::object();
  Json object = {{"format_version", 1}, {"state", status.state_name()}};
  for (const char* key : {"total_requests", "counts", "first_errors", "latest_run", "model", "model_path",
                          "model_commit", "inputs", "directory", "command"})
    object[key] = record.value(key, Json());
  const bool has_rate = status.record && status.record->latest_run.seconds > 0;
  const std::optional<double> left = status.seconds_left();
  object["holder"] = status.holder.empty() ? Json() : Json(status.holder);
  object["requests_per_second"] = has_rate ? Json(status.record->latest_run.requests_per_second()) : Json();
  object["tokens_per_second"] = has_rate ? Json(status.record->latest_run.tokens_per_second()) : Json();
  object["seconds_left"] = left ? Json(*left) : Json();
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

int run_status(const dist::World& world, const Options& options) {
  dist::run_on_first(world.ranks(), [&] {
    const frontend::JobStatus status = frontend::read_job_status(options.output, dist::host_name());
    print_result(options.json ? status_json(status) : describe_status(options.output, status));
  });
  return exit_code::complete;
}

}  // namespace infer_dist::launcher
