#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace infer_dist {

// False for the fields that parse_completion_request passes over, which deserve a warning.
bool is_request_field(std::string_view name);

// Throws RequestError for a field that would change the answer and is not implemented.
void refuse_unsupported(const nlohmann::json& body, bool is_chat);

}  // namespace infer_dist
