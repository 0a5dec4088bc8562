#include "frontend/protocol/defaults.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/error.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/generation_config.h"
#include "frontend/protocol/request_error.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

constexpr std::string_view generation_file = "generation_config.json";

constexpr std::string_view override_flag = "--override-generation-config";

// Parses a config file and calls `read` on its object, which is empty for a missing file. Errors are rethrown
// with the file's name.
template <typename Read>
void read_model_file(std::string_view name, std::string_view text, const Read& read) {
  try {
    read(parse_json_object(text.empty() ? "{}" : text));
  } catch (const RequestError& error) {
    throw InputError("{}: {}", name, error.what());
  }
}

template <typename Number>
nlohmann::json flag_value(const std::optional<Number>& flag) {
  return flag ? nlohmann::json(*flag) : nlohmann::json();
}

nlohmann::json flags_by_name(const DefaultFlags& flags) {
  return {{"max_tokens", flag_value(flags.max_tokens)},
          {"temperature", flag_value(flags.temperature)},
          {"top_p", flag_value(flags.top_p)},
          {"top_k", flag_value(flags.top_k)},
          {"min_p", flag_value(flags.min_p)},
          {"repetition_penalty", flag_value(flags.repetition_penalty)},
          {"presence_penalty", flag_value(flags.presence_penalty)},
          {"frequency_penalty", flag_value(flags.frequency_penalty)}};
}

int32_t read_token_budget(const Field& field) {
  return static_cast<int32_t>(std::min<int64_t>(field.integer(0), INT32_MAX));
}

void collect_end_ids(const nlohmann::json& config, std::set<int32_t>& ids) {
  const Field field = Field::of(config, "eos_token_id");
  if (!field) return;
  // This handles one id as well as a list, since nlohmann iterates over a scalar as over one item.
  for (const nlohmann::json& item : field.value()) {
    // Some configs use -1 for "no EOS token".
    const int64_t id = Field(&item, "eos_token_id").integer(-1, INT32_MAX);
    if (id >= 0) ids.insert(static_cast<int32_t>(id));
  }
}

// Reads --request-defaults. A setting that also has a flag is moved to where the flag puts it, so that the
// log and the job's record show the value that applies.
void read_request_defaults(const DefaultFlags& flags, RequestDefaults& defaults,
                           std::map<std::string_view, std::string>& origins) {
  const DefaultFields given = defaults.fields = DefaultFields(flags.request_defaults);
  const auto take = [&](std::string_view name, const auto& read) {
    const Field field = Field::of(given.object(), name);
    if (!field) return;
    if (Field::of(flags_by_name(flags), name))
      throw InputError("{} is given both in --request-defaults and by {}", name, origins[name]);
    try {
      read(field);
    } catch (const RequestError& error) {
      throw InputError("--request-defaults: {}", error.what());
    }
    origins[name] = "--request-defaults";
    defaults.fields.erase(std::string(name));
  };
  take("max_tokens", [&](const Field& field) { defaults.max_tokens = read_token_budget(field); });
  for (const SamplingField& setting : sampling_fields())
    take(setting.name, [&](const Field& field) { setting.read(field, defaults.sampling); });
}

}  // namespace

std::map<std::string, std::string> RequestDefaults::settings() const {
  std::map<std::string, std::string> values;
  values["max_tokens"] = max_tokens ? std::to_string(*max_tokens) : "unlimited";
  values["seed"] = std::to_string(static_cast<int64_t>(sampling.seed));
  for (const SamplingField& field : sampling_fields()) values[std::string(field.name)] = field.show(sampling);
  if (!stop_strings.empty()) values["stop_strings"] = nlohmann::json(stop_strings).dump();
  if (!suppress_tokens.empty()) values["suppress_tokens"] = nlohmann::json(suppress_tokens).dump();
  if (min_new_tokens > 0) values["min_new_tokens"] = std::to_string(min_new_tokens);
  if (min_length > 0) values["min_length"] = std::to_string(min_length);
  if (!fields.empty()) values["request_defaults"] = fields.text();
  if (!system.empty()) values["system"] = system;
  return values;
}

RequestDefaults resolve_defaults(const DefaultFlags& flags, std::string_view generation_config) {
  RequestDefaults defaults;
  std::map<std::string_view, std::string> origins;

  const nlohmann::json given = flags_by_name(flags);
  if (const Field flag = Field::of(given, "max_tokens")) {
    defaults.max_tokens = read_token_budget(Field(&flag.value(), "--max-tokens"));
    origins["max_tokens"] = "--max-tokens";
  }
  for (const SamplingField& setting : sampling_fields()) {
    if (const Field flag = Field::of(given, setting.name)) {
      setting.read(Field(&flag.value(), setting.flag), defaults.sampling);
      origins[setting.name] = setting.flag;
    }
  }
  if (flags.seed) {
    defaults.sampling.seed = static_cast<uint64_t>(*flags.seed);
    origins["seed"] = "--seed";
  }

  nlohmann::json overrides;
  read_model_file(override_flag, flags.generation_config,
                  [&](nlohmann::json object) { check_overrides(overrides = std::move(object)); });
  const auto origin_of = [&](std::string_view name) {
    return overrides.contains(name) ? override_flag : generation_file;
  };
  // A value that a flag overrides is not even read, so the flag also works around a wrong value in the file.
  read_model_file(generation_file, generation_config, [&](nlohmann::json file) {
    file.update(overrides);
    if (const Field field = Field::of(file, "max_new_tokens"); field && !flags.max_tokens) {
      defaults.max_tokens = read_token_budget(field);
      origins["max_tokens"] = origin_of("max_new_tokens");
    }
    const bool temperature_is_given =
        flags.temperature || (overrides.contains("temperature") && !overrides.contains("do_sample"));
    if (!temperature_is_given && !Field::of(file, "do_sample").boolean_or(true)) {
      defaults.sampling.temperature = 0;
      origins["temperature"] = fmt::format("do_sample in {}", origin_of("do_sample"));
    }
    for (const SamplingField& setting : sampling_fields()) {
      if (const Field field = Field::of(file, setting.name); field && !origins.contains(setting.name)) {
        setting.read(field, defaults.sampling);
        origins[setting.name] = origin_of(setting.name);
      }
    }
    read_generation_rules(file, defaults);
  });

  read_request_defaults(flags, defaults, origins);
  if (!text::is_valid_utf8(flags.system)) throw InputError("--system is not valid UTF-8");
  defaults.system = flags.system;

  const auto values = defaults.settings();
  const auto describe = [&](std::string_view name) {
    defaults.description +=
        fmt::format("{}{} {} ({})", defaults.description.empty() ? "" : ", ", name,
                    values.at(std::string(name)), origins.contains(name) ? origins[name] : "built in");
  };
  describe("max_tokens");
  for (const SamplingField& setting : sampling_fields()) {
    if (!setting.is_penalty || setting.show(defaults.sampling) != setting.show({})) describe(setting.name);
  }
  for (const char* name : {"stop_strings", "suppress_tokens", "min_new_tokens", "min_length"}) {
    origins[name] = origin_of(name);
    if (values.contains(name)) describe(name);
  }
  describe("seed");
  return defaults;
}

std::vector<int32_t> end_of_sequence_ids(std::string_view config, std::string_view generation_config,
                                         std::string_view tokenizer_config,
                                         const text::Tokenizer* tokenizer) {
  std::set<int32_t> ids;
  const auto collect = [&](const nlohmann::json& file) {
    collect_end_ids(file, ids);
    if (const Field nested = Field::of(file, "text_config")) collect_end_ids(nested.value(), ids);
  };
  read_model_file("config.json", config, collect);
  read_model_file(generation_file, generation_config, collect);
  read_model_file("tokenizer_config.json", tokenizer_config, [&](const nlohmann::json& file) {
    collect(file);
    const Field token = Field::of(file, "eos_token");
    if (!token || tokenizer == nullptr) return;
    const Field content = Field::of(token.value(), "content");
    if (const auto id = tokenizer->find_token((content ? content : token).string())) ids.insert(*id);
  });
  return {ids.begin(), ids.end()};
}

}  // namespace infer_dist::frontend
