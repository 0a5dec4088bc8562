#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

// Checks a request's members against the field table, so that no setting is silently ignored while the user's
// own data columns are let through. The checks throw RequestError.

namespace infer_dist::frontend {

// Whether a member of a body is a known field, rather than a column of the user's own.
bool is_request_field(std::string_view name, const nlohmann::json& value);

// Whether a member of `body` is ignored as a column of the user's own: it is neither a field nor a typo for
// one.
bool is_user_column(std::string_view name, const nlohmann::json& value, const nlohmann::json& body);

// Rejects unsupported fields, misspelt fields, and settings wrapped in an object such as "parameters".
void check_request_fields(const nlohmann::json& body, bool is_chat);

// Rejects a setting that stands beside the `body` of a batch line, where it would have no effect.
void check_beside_body(const nlohmann::json& line, const nlohmann::json& body);

// Whether `name` is a field of any known API that, with this value, would change the output.
bool changes_answer(std::string_view name, const nlohmann::json& value);

}  // namespace infer_dist::frontend
