#include "frontend/journal/job_record.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/request_error.h"

namespace infer_dist::frontend {
namespace {

constexpr std::array<std::string_view, 3> state_names = {"unfinished", "stopped", "complete"};

std::string describe_setting(const JobIdentity& identity, const std::string& name) {
  const auto found = identity.settings.find(name);
  return found == identity.settings.end() ? "unset" : quote(found->second);
}

nlohmann::json text_or_null(const std::string& text) {
  return text.empty() ? nlohmann::json() : nlohmann::json(text);
}

std::string read_text_or_null(const nlohmann::json& object, std::string_view key) {
  const Field field = Field::of(object, key);
  return field ? field.string() : std::string();
}

JobCounts read_record_counts(const nlohmann::json& object) {
  JobCounts counts;
  object.at("requests").get_to(counts.requests);
  object.at("prompt_tokens").get_to(counts.prompt_tokens);
  object.at("completion_tokens").get_to(counts.completion_tokens);
  object.at("finish_reasons").get_to(counts.finish_reasons);
  object.at("errors").get_to(counts.errors);
  return counts;
}

// This and the next handle the keys that version 4 has added.
void write_run_keys(const JobRecord& record, nlohmann::json& object) {
  object["command"] = record.origin.command;
  object["directory"] = text_or_null(record.origin.directory);
  object["inputs"] = record.origin.inputs;
  object["model_path"] = text_or_null(record.origin.model_path);
  object["model_commit"] = text_or_null(record.origin.model_commit);
  const int64_t total = record.complete() ? record.counts.requests : record.total_requests;
  object["total_requests"] = total > 0 || record.complete() ? nlohmann::json(total) : nlohmann::json();
  if (record.table_bytes > 0) object["table_bytes"] = record.table_bytes;
  nlohmann::json& written = object["latest_run"];
  if (const LatestRun& run = record.latest_run; !run.token.empty()) {
    written = {{"token", run.token},
               {"started", run.started},
               {"seconds", run.seconds},
               {"requests", run.requests},
               {"prompt_tokens", run.prompt_tokens},
               {"completion_tokens", run.completion_tokens}};
  }
}

void read_run_keys(const nlohmann::json& object, JobRecord& record) {
  object.at("command").get_to(record.origin.command);
  record.origin.directory = read_text_or_null(object, "directory");
  object.at("inputs").get_to(record.origin.inputs);
  record.origin.model_path = read_text_or_null(object, "model_path");
  record.origin.model_commit = read_text_or_null(object, "model_commit");
  if (const Field total = Field::of(object, "total_requests")) record.total_requests = total.integer(0);
  if (const Field bytes = Field::of(object, "table_bytes")) record.table_bytes = bytes.integer(0);
  const nlohmann::json& run = object.at("latest_run");
  if (run.is_null()) return;
  run.at("token").get_to(record.latest_run.token);
  run.at("started").get_to(record.latest_run.started);
  run.at("seconds").get_to(record.latest_run.seconds);
  run.at("requests").get_to(record.latest_run.requests);
  if (const Field tokens = Field::of(run, "prompt_tokens"))
    record.latest_run.prompt_tokens = tokens.integer(0);
  run.at("completion_tokens").get_to(record.latest_run.completion_tokens);
}

}  // namespace

std::string record_text(const JobRecord& record) {
  nlohmann::json object;
  object["format_version"] = JobRecord::format_version;
  object["state"] = state_names.at(static_cast<size_t>(record.state));
  object["retrying"] = record.retrying;
  object["created"] = record.header.created;
  object["model"] = record.header.model;
  object["program_version"] = record.identity.program_version;
  object["device"] = record.identity.device;
  const std::string& arithmetic = record.identity.reproducible_on;
  object["reproducible_on"] = text_or_null(arithmetic);
  // A job with a crash error is not reproducible, since a crash can depend on what else was in the batch.
  object["reproducible"] =
      !arithmetic.empty() && !record.counts.errors.contains(std::string(error_codes::engine_crashed));
  object["model_hash"] = text_or_null(record.model_hash);
  object["context_length"] = record.context_length;
  object["input_hash"] = text_or_null(record.input.all);
  object["input_hash_before_torn_line"] = text_or_null(record.input.before_torn_line);
  object["output_bytes"] = record.output_bytes;
  object["output_hash"] = text_or_null(record.output_hash);
  if (!record.table_hash.empty()) {
    object["table_hash"] = record.table_hash;
    object["table_input_stamp"] = record.table_input_stamp;
  }
  object["ignored_fields"] = record.ignored_fields;
  nlohmann::json& first_errors = object["first_errors"] = nlohmann::json::array();
  for (const auto& [line, message] : record.counts.first_errors)
    first_errors.push_back({{"line", line}, {"message", message}});
  object["settings"] = record.identity.settings;
  nlohmann::json& counts = object["counts"];
  counts["requests"] = record.counts.requests;
  counts["failed"] = record.counts.failed();
  counts["prompt_tokens"] = record.counts.prompt_tokens;
  counts["completion_tokens"] = record.counts.completion_tokens;
  counts["finish_reasons"] = record.counts.finish_reasons;
  counts["errors"] = record.counts.errors;
  write_run_keys(record, object);
  return object.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

JobRecord parse_record(std::string_view text) try {
  const nlohmann::json object = parse_json_object(text);
  const int64_t version = Field(&object.at("format_version"), "format_version").integer(1);
  if (version < 2 || version > JobRecord::format_version) {
    throw InputError("it has format version {}, and this program reads versions 2 to {}", version,
                     JobRecord::format_version);
  }
  JobRecord record{.version_2 = version == 2};
  const Field state(&object.at("state"), "state");
  const auto* name = std::ranges::find(state_names, state.string());
  if (name == state_names.end()) state.refuse("unfinished, stopped or complete");
  record.state = static_cast<JobRecord::State>(name - state_names.begin());
  object.at("retrying").get_to(record.retrying);
  object.at("created").get_to(record.header.created);
  object.at("model").get_to(record.header.model);
  object.at("program_version").get_to(record.identity.program_version);
  object.at("device").get_to(record.identity.device);
  object.at("settings").get_to(record.identity.settings);
  record.identity.reproducible_on = read_text_or_null(object, "reproducible_on");
  record.model_hash = read_text_or_null(object, "model_hash");
  record.input = {read_text_or_null(object, "input_hash"),
                  read_text_or_null(object, "input_hash_before_torn_line")};
  record.counts = read_record_counts(object.at("counts"));
  if (record.version_2) return record;

  record.context_length =
      static_cast<int32_t>(Field(&object.at("context_length"), "context_length").integer(0, INT32_MAX));
  object.at("output_bytes").get_to(record.output_bytes);
  record.output_hash = read_text_or_null(object, "output_hash");
  record.table_hash = read_text_or_null(object, "table_hash");
  record.table_input_stamp = read_text_or_null(object, "table_input_stamp");
  object.at("ignored_fields").get_to(record.ignored_fields);
  for (const nlohmann::json& error : object.at("first_errors"))
    error.at("message").get_to(record.counts.first_errors[error.at("line").get<int64_t>()]);
  if (version >= 4) read_run_keys(object, record);
  return record;
} catch (const nlohmann::json::exception& error) {
  throw InputError("{}", error.what());
}

std::string settings_change(const JobIdentity& before, const JobIdentity& now) {
  for (const JobIdentity* identity : {&before, &now}) {
    for (const auto& [name, value] : identity->settings) {
      const auto old_value = before.settings.find(name);
      const auto new_value = now.settings.find(name);
      if (old_value != before.settings.end() && new_value != now.settings.end() && *old_value == *new_value)
        continue;
      return fmt::format("other settings ({} was {} and is now {})", quote(name),
                         describe_setting(before, name), describe_setting(now, name));
    }
  }
  return {};
}

}  // namespace infer_dist::frontend
