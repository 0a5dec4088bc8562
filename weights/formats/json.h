#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace infer_dist {

// Checked access to JSON from a file. The InputErrors say what is wrong; callers add where.

// Refuses deep nesting before it costs memory.
nlohmann::json parse_shallow_json(std::string_view text);

const nlohmann::json& object_at(const nlohmann::json& object, const char* key);
const nlohmann::json& list_at(const nlohmann::json& object, const char* key);
const std::string& text_at(const nlohmann::json& object, const char* key);
// Whole numbers from 0 to 2^62.
int64_t count_at(const nlohmann::json& object, const char* key);
std::vector<int64_t> counts_at(const nlohmann::json& object, const char* key);

}  // namespace infer_dist
