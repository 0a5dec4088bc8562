#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

// Tells a request's fields from the user's own columns, so that no setting is left out in silence. The
// checks throw RequestError.

namespace infer_dist {

// Whether a member of a body is in the table of request fields.
bool is_request_field(std::string_view name, const nlohmann::json& value);

// Refuses fields that are not followed, misspelt ones, and settings that were wrapped in another object.
void check_request_fields(const nlohmann::json& body, bool is_chat);

// Refuses a setting that stands beside the `body` of a batch line instead of in it.
void check_beside_body(const nlohmann::json& line, const nlohmann::json& body);

// Whether `name` is a setting of any API that would change the answer with this value.
bool changes_answer(std::string_view name, const nlohmann::json& value);

}  // namespace infer_dist
