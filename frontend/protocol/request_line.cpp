#include "frontend/protocol/request_line.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/base/format.h"
#include "frontend/protocol/fields.h"
#include "frontend/protocol/hash.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_fields.h"
#include "frontend/protocol/request_limits.h"

namespace infer_dist::frontend {
namespace {

constexpr std::array<std::string_view, 2> id_fields = {"custom_id", "id"};
constexpr std::array<std::string_view, 4> envelope_fields = {"method", "url", "body", "metadata"};

// The raw text of a member. Empty if it is missing or null.
std::string_view member_text(std::string_view object, std::string_view key) {
  const std::string_view text = json_member(object, key, unescape_json_string);
  return text == "null" ? std::string_view() : text;
}

// Returns the line's custom_id or id, or "" if it has no usable one. It scans the raw text, so that a line
// that does not parse still gets its id, and a numeric id keeps all its digits.
std::string given_id(std::string_view line) {
  for (const std::string_view name : id_fields) {
    const std::string_view text = member_text(line, name);
    if (text.empty()) continue;
    const bool number = text.find_first_not_of("0123456789+-.eE") == std::string_view::npos;
    std::string id = number ? std::string(text) : unescape_json_string(text);
    return std::ssize(id) <= max_custom_id_bytes ? id : std::string();
  }
  return {};
}

}  // namespace

RequestLine::RequestLine(const InputLine& line) {
  label_.line = line.number;
  label_.position = line.position;
  label_.custom_id = given_id(line.text);
  try {
    if (line.too_long) {
      throw RequestError(error_codes::request_too_large, "the line is longer than {}",
                         format_bytes(max_line_bytes));
    }
    read(line.text);
  } catch (const RequestError& error) {
    error_ = error;
  }
  if (label_.custom_id.empty()) label_.custom_id = std::to_string(line.number);
  label_.hash = stable_hash(line.text, stable_hash(label_.custom_id, 0));
}

RequestLine::~RequestLine() = default;

void RequestLine::read(std::string_view text) {
  object_ = std::make_unique<const nlohmann::json>(parse_json_object(text));
  claims_id_ = !label_.custom_id.empty();
  if (const Field reason = Field::of(*object_, row_error_member); reason && object_->size() == 1)
    throw RequestError(error_codes::invalid_request, "{}", reason.string());

  // "body" beside a prompt or messages is a data set's column, not a batch envelope.
  const Field body = Field::of(*object_, "body");
  const bool batch_form = body && !Field::of(*object_, "prompt") && !Field::of(*object_, "messages");
  if (Field::of(*object_, "metadata")) {
    label_.metadata = compact_json(member_text(text, "metadata"));
  } else if (batch_form && Field::of(body.value(), "metadata")) {
    label_.metadata = compact_json(member_text(member_text(text, "body"), "metadata"));
  }

  for (const std::string_view name : id_fields) {
    if (const Field id = Field::of(*object_, name); id && !claims_id_) {
      id.refuse(fmt::format("a number or a string of 1 to {} bytes", max_custom_id_bytes));
    }
  }
  if (batch_form) {
    read_endpoint();
    if (!body.value().is_object()) body.refuse("an object");
    check_beside_body(*object_, body.value());
  }
  body_ = batch_form ? &body.value() : object_.get();
  body_text_ = batch_form ? member_text(text, "body") : text;
}

void RequestLine::read_endpoint() {
  if (const Field method = Field::of(*object_, "method"); method && method.string() != "POST") {
    method.refuse("POST");
  }
  const Field url = Field::of(*object_, "url");
  if (url) url_ = url.string();
  if (url && url_ != completions_url && url_ != chat_url) {
    throw RequestError(error_codes::unsupported_request, "url {} is not supported, only {} and {}",
                       quote(url_), completions_url, chat_url);
  }
}

CompletionRequest RequestLine::request(const ModelContext& context, engine::GeneratorLimits limits) const {
  if (error_) throw RequestError(*error_);
  return parse_completion_request({*body_, body_text_, url_}, label_.custom_id, context, limits);
}

std::optional<int64_t> RequestLine::max_tokens() const {
  std::optional<int64_t> limit;
  if (body_ == nullptr) return limit;
  const Field extra = Field::of(*body_, "extra_body");
  try {
    for (const char* name : {"max_tokens", "max_completion_tokens"}) {
      if (const Field field = Field::of(*body_, name)) limit = field.integer(0);
      if (const Field field = extra ? Field::of(extra.value(), name) : extra) limit = field.integer(0);
    }
  } catch (const RequestError&) {
    return 0;  // the request fails, so it generates nothing
  }
  return limit;
}

std::vector<std::string> RequestLine::unknown_fields() const {
  std::vector<std::string> names;
  if (body_ == nullptr) return names;
  const auto add_unknown = [&](const nlohmann::json& object, const std::string& path) {
    for (const auto& [name, value] : object.items()) {
      const bool is_id = &object == object_.get() && std::ranges::count(id_fields, name) > 0;
      if (!is_id && is_user_column(name, value, *body_)) names.push_back(path + name);
    }
  };
  const bool bare = body_ == object_.get();
  if (!bare) {
    for (const auto& [name, value] : object_->items()) {
      if (std::ranges::count(id_fields, name) + std::ranges::count(envelope_fields, name) == 0)
        names.push_back(name);
    }
  }
  const std::string path = bare ? "" : "body.";
  add_unknown(*body_, path);
  if (const Field extra = Field::of(*body_, "extra_body"); extra && extra.value().is_object())
    add_unknown(extra.value(), path + "extra_body.");
  return names;
}

}  // namespace infer_dist::frontend
