#include "frontend/protocol/fields.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_limits.h"
#include "text/utf8.h"

namespace infer_dist::frontend {
namespace {

void throw_invalid_request(const std::string& message) {
  throw RequestError(error_codes::invalid_request, "{}", message);
}

void read_temperature(const Field& field, SamplingParams& sampling) {
  const double temperature = field.number(0, 1e6);
  // A tiny temperature is treated as greedy: dividing logits by it could overflow, and would pick the largest
  // logit anyway.
  sampling.temperature = temperature < 1e-5 ? 0 : static_cast<float>(temperature);
}

void read_top_p(const Field& field, SamplingParams& sampling) {
  const double top_p = field.value().is_number() ? field.value().get<double>() : 0;
  if (std::isnan(top_p) || top_p <= 0 || top_p > 1) field.refuse("a number above 0 and at most 1");
  sampling.top_p = std::max(static_cast<float>(top_p), std::numeric_limits<float>::min());
}

void read_top_k(const Field& field, SamplingParams& sampling) {
  sampling.top_k = static_cast<int32_t>(std::clamp<int64_t>(field.integer(-1), 0, INT32_MAX));
}

void read_min_p(const Field& field, SamplingParams& sampling) {
  sampling.min_p = static_cast<float>(field.number(0, 1));
}

void read_repetition_penalty(const Field& field, SamplingParams& sampling) {
  sampling.repetition_penalty = static_cast<float>(field.number(0.001, 1000));
}

template <auto member>
void read_penalty(const Field& field, SamplingParams& sampling) {
  sampling.*member = static_cast<float>(field.number(-2, 2));
}

template <auto member>
std::string show_sampling(const SamplingParams& sampling) {
  return fmt::format("{}", sampling.*member);
}

constexpr std::array<SamplingField, 7> sampling_field_table = {{
    {"temperature", "--temperature", read_temperature, show_sampling<&SamplingParams::temperature>},
    {"top_p", "--top-p", read_top_p, show_sampling<&SamplingParams::top_p>},
    {"top_k", "--top-k", read_top_k, show_sampling<&SamplingParams::top_k>},
    {"min_p", "--min-p", read_min_p, show_sampling<&SamplingParams::min_p>},
    {"repetition_penalty", "--repetition-penalty", read_repetition_penalty,
     show_sampling<&SamplingParams::repetition_penalty>, true},
    {"presence_penalty", "--presence-penalty", read_penalty<&SamplingParams::presence_penalty>,
     show_sampling<&SamplingParams::presence_penalty>, true},
    {"frequency_penalty", "--frequency-penalty", read_penalty<&SamplingParams::frequency_penalty>,
     show_sampling<&SamplingParams::frequency_penalty>, true},
}};

}  // namespace

nlohmann::json parse_json_object(std::string_view text) {
  if (const size_t valid = text::valid_utf8_length(text); valid < text.size()) {
    throw RequestError(error_codes::invalid_json, "invalid UTF-8 at byte {}", valid + 1);
  }
  // The JSON parser would take a NUL byte for the end of the text, and ignore the rest.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    throw RequestError(error_codes::invalid_json, "invalid JSON at byte {}: a NUL byte", zero + 1);
  }
  if (json_nesting(text) > max_request_nesting) {
    throw RequestError(error_codes::request_too_large, "lists and objects nest more than {} deep",
                       max_request_nesting);
  }
  nlohmann::json value;
  try {
    value = parse_json(text);
  } catch (const InputError& error) {
    throw RequestError(error_codes::invalid_json, "{}", error.what());
  }
  if (!value.is_object()) {
    throw RequestError(error_codes::invalid_request, "expected a JSON object, not {}", describe_json(value));
  }
  return value;
}

std::string unescape_json_string(std::string_view quoted) {
  if (!quoted.starts_with('"')) return {};
  const auto value = nlohmann::json::parse(quoted, nullptr, false);
  return value.is_string() ? value.get<std::string>() : std::string();
}

Field::Field(const nlohmann::json* value, std::string_view name)
    : JsonField(value, name, throw_invalid_request) {}

Field Field::of(const nlohmann::json& object, std::string_view key) {
  const auto found = object.find(std::string(key));
  return {found == object.end() || found->is_null() ? nullptr : &*found, key};
}

std::vector<std::string> Field::stop_strings() const {
  if (is_object() || std::ssize(value()) > max_stop_strings)
    refuse(fmt::format("a string or a list of at most {} strings", max_stop_strings));
  std::vector<std::string> strings;
  // This handles one string as well as a list, since nlohmann iterates over a scalar as over one item.
  for (const nlohmann::json& item : value()) {
    const Field stop(&item, root());
    if (stop.string().empty() || std::ssize(stop.string()) > max_stop_string_bytes)
      stop.refuse(fmt::format("1 to {} bytes long", max_stop_string_bytes));
    strings.push_back(stop.string());
  }
  return strings;
}

std::span<const SamplingField> sampling_fields() { return sampling_field_table; }

}  // namespace infer_dist::frontend
