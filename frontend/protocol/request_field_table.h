#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace infer_dist {

// Kinds of JSON value, as bits of a set.
namespace json_kind {
constexpr uint8_t boolean = 1, integer = 2, fraction = 4, text = 8, list = 16, object = 32;
constexpr uint8_t number = integer | fraction;
constexpr uint8_t any = 63;
}  // namespace json_kind

enum class FieldSupport : uint8_t {
  followed,
  chat_only,  // followed beside `messages`, refused beside `prompt`
  no_effect,  // accepted, since it cannot change an answer
  refused,    // some API has it, it would change the answer, and we do not follow it
};

// A member of a request's body that we or another LLM API know. Any other member is the user's own column.
struct RequestField {
  std::string_view name;
  FieldSupport support;
  // The values that it takes. They tell a field from a data set's column with the same or a similar name.
  uint8_t kinds = json_kind::any;
  std::string_view neutral_values = "[]";  // a JSON list of values that change nothing, and are never refused
  std::string_view remedy;                 // what a refusal advises
};

// The one table of request fields. A new field needs a row here, and a reader in request.cpp or beside it.
std::span<const RequestField> request_field_table();

}  // namespace infer_dist
