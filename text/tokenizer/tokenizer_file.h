#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace infer_dist {

// A value in a TokenizerFile or TokenizerConfig, which must outlive it. A member that is missing reads as
// null. Reading a value as what it is not is an InputError that gives its path, such as "model.fuse_unk".
class TokenizerSetting {
 public:
  TokenizerSetting(const nlohmann::json* value, std::string_view file, std::string path)
      : value_(value), file_(file), path_(std::move(path)) {}

  bool is_null() const;
  bool is_object() const;
  TokenizerSetting operator[](std::string_view key) const;
  std::vector<std::string_view> keys() const;
  std::vector<TokenizerSetting> items() const;
  const std::string& text() const;
  const std::string& character() const;
  bool flag(bool when_null) const;
  double number() const;
  int32_t whole_number() const;  // from 0 to max_token_id

  // The components of this one, in order, with every "Sequence" (whose list is `list_key`) opened.
  std::vector<TokenizerSetting> stages(std::string_view list_key) const;
  const std::string& type() const { return (*this)["type"].text(); }

  // Refuses an object with other members than these and "type".
  void allow(std::initializer_list<std::string_view> known) const;
  [[noreturn]] void refuse(std::string_view reason) const;
  // Refuses a string that names something unknown.
  [[noreturn]] void refuse_name() const;

 private:
  const nlohmann::json* value_;  // null when missing
  std::string_view file_;
  std::string path_;
};

// Tables are indexed by id, so a file must not choose their size freely.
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
// values: among the settings they are empty.
struct TokenizerFile {
  explicit TokenizerFile(std::string_view json);

  TokenizerSetting root() const { return {settings.get(), "tokenizer.json", ""}; }

  std::shared_ptr<nlohmann::json> settings;
  PackedStrings spellings;
  std::vector<int32_t> ids;  // of `spellings`
  PackedStrings merges;      // left, right, left, right, ...
};

}  // namespace infer_dist
