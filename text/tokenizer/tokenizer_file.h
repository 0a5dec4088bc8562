#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/json.h"

namespace infer_dist::text {

// tokenizer.json describes its normalizer, pre-tokenizer, post-processor and decoder as stages: objects with
// a "type" and options. These functions throw an InputError that gives the setting's path.

// The stages of `setting` in order, with every "Sequence" flattened. A Sequence has its list under
// `list_key`.
std::vector<JsonField> stages_of(const JsonField& setting, std::string_view list_key);
inline const std::string& stage_type(const JsonField& stage) { return stage["type"].string(); }
// Refuses a stage with any member but "type" and the `known` ones, since ignoring it could change the tokens.
void allow_options(const JsonField& stage, std::initializer_list<std::string_view> known);
// Refuses a string that names something that is not implemented.
[[noreturn]] void refuse_name(const JsonField& setting);
// A string of exactly one UTF-8 character.
const std::string& read_character(const JsonField& setting);

// Token ids index dense tables, so without this limit one huge id in a file could exhaust the memory.
constexpr int32_t max_token_id = (1 << 24) - 1;

// Many short strings in one allocation.
class PackedStrings {
 public:
  void push_back(std::string_view text) {
    bytes_.insert(bytes_.end(), text.begin(), text.end());
    bounds_.push_back(bytes_.size());
  }
  size_t size() const { return bounds_.size() - 1; }
  // Stays valid when the object is moved.
  std::string_view operator[](size_t index) const {
    return {bytes_.data() + bounds_[index], bounds_[index + 1] - bounds_[index]};
  }

 private:
  std::vector<char> bytes_;
  std::vector<size_t> bounds_ = {0};
};

// A parsed tokenizer.json. The vocabulary and the merges, which are nearly all of it, never become JSON
// values. They go to `spellings`, `ids` and `merges`, and model.vocab and model.merges are empty in
// `settings`.
struct TokenizerFile {
  explicit TokenizerFile(std::string_view json);

  JsonField root() const { return {settings.get(), "tokenizer.json"}; }

  std::shared_ptr<nlohmann::json> settings;
  PackedStrings spellings;
  std::vector<int32_t> ids;  // the id of each token string in `spellings`
  PackedStrings merges;      // left, right, left, right, ...
};

}  // namespace infer_dist::text
