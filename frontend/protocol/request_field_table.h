#pragma once

#include <cstdint>
#include <span>
#include <string_view>

// The table of all request fields: those that we support, and those of other LLM APIs that we reject by name.

namespace infer_dist::frontend {

// JSON types as bit flags.
namespace json_kind {
constexpr uint8_t boolean = 1, integer = 2, fraction = 4, text = 8, list = 16, object = 32;
constexpr uint8_t number = integer | fraction;
constexpr uint8_t any = 63;
}  // namespace json_kind

enum class FieldSupport : uint8_t {
  supported,
  chat_only,  // supported with `messages`, rejected with `prompt`
  no_effect,  // accepted and ignored, since it cannot change the output
  refused,    // another API's field that would change the output, and that we do not implement
};

// A field that we or another LLM API define. A member of a request that is not in the table counts as a
// column of the user's data set.
struct RequestField {
  std::string_view name;
  FieldSupport support;
  // The JSON types that the field takes. A value of another type shows that a member is a data set's column
  // that merely has the same or a similar name.
  uint8_t kinds = json_kind::any;
  std::string_view neutral_values = "[]";  // a JSON list of values that have no effect, and so are accepted
  std::string_view remedy;                 // the advice in the error message
};

// A new field needs a row in this table, and code that reads it in request.cpp or a file beside it.
std::span<const RequestField> request_field_table();

}  // namespace infer_dist::frontend
