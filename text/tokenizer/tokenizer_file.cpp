#include "text/tokenizer/tokenizer_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/format.h"
#include "text/utf8.h"

namespace infer_dist {
namespace {

// Receives the parser's events, and builds JSON values of all but model.vocab and model.merges.
class TokenizerFileReader {
 public:
  using Json = nlohmann::json;

  explicit TokenizerFileReader(TokenizerFile& file) : file_(file) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  static bool binary(Json::binary_t& /*value*/) { return false; }

  bool number_unsigned(uint64_t value) {
    if (place_ != Place::vocabulary || value > max_token_id) return add(value);
    file_.spellings.push_back(key_);
    file_.ids.push_back(static_cast<int32_t>(value));
    return true;
  }

  bool string(const std::string& value) {
    if (place_ == Place::merge_pair) {
      file_.merges.push_back(value);
    } else if (place_ != Place::merges) {
      add(value);
    } else if (!value.starts_with("#version")) {
      if (std::ranges::count(value, ' ') != 1) refuse_entry();
      const size_t space = value.find(' ');
      file_.merges.push_back(std::string_view(value).substr(0, space));
      file_.merges.push_back(std::string_view(value).substr(space + 1));
      ++merge_count_;
    }
    return true;
  }

  bool key(const std::string& name) {
    key_ = name;
    if (open_.size() == 1) in_model_ = name == "model";
    return true;
  }

  bool start_object(size_t /*size*/) {
    const bool is_vocabulary = at_model_member("vocab");
    open(Json::object());
    if (is_vocabulary) place_ = Place::vocabulary;
    return true;
  }

  bool start_array(size_t /*size*/) {
    if (place_ == Place::merges) {
      place_ = Place::merge_pair;
      return true;
    }
    const bool is_merges = at_model_member("merges");
    open(Json::array());
    if (is_merges) place_ = Place::merges;
    return true;
  }

  bool end_object() {
    place_ = Place::settings;
    open_.pop_back();
    return true;
  }

  bool end_array() {
    if (place_ != Place::merge_pair) return end_object();
    if (file_.merges.size() != 2 * (merge_count_ + 1)) refuse_entry();
    ++merge_count_;
    place_ = Place::merges;
    return true;
  }

  static bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) {
    throw InputError("tokenizer.json: not valid JSON at byte {}", position);
  }

 private:
  enum class Place { settings, vocabulary, merges, merge_pair };
  static constexpr size_t max_depth = 32;

  bool at_model_member(std::string_view name) const { return in_model_ && open_.size() == 2 && key_ == name; }

  [[noreturn]] void refuse_entry() const {
    if (place_ == Place::vocabulary) {
      throw InputError("tokenizer.json: model.vocab: {} needs an id from 0 to {}", quote(key_), max_token_id);
    }
    throw InputError("tokenizer.json: model.merges[{}]: expected two tokens", merge_count_);
  }

  Json& store(Json value) {
    if (place_ != Place::settings) refuse_entry();
    if (open_.empty()) return *file_.settings = std::move(value);
    Json& parent = *open_.back();
    return parent.is_array() ? parent.emplace_back(std::move(value)) : parent[key_] = std::move(value);
  }

  bool add(Json value) {
    store(std::move(value));
    return true;
  }

  void open(Json container) {
    if (open_.size() == max_depth) throw InputError("tokenizer.json: nested more than {} deep", max_depth);
    open_.push_back(&store(std::move(container)));
  }

  TokenizerFile& file_;
  std::vector<Json*> open_;
  std::string key_;
  Place place_ = Place::settings;
  bool in_model_ = false;
  size_t merge_count_ = 0;
};

}  // namespace

TokenizerFile::TokenizerFile(std::string_view json) : settings(std::make_shared<nlohmann::json>()) {
  TokenizerFileReader reader(*this);
  if (!nlohmann::json::sax_parse(json, &reader)) throw InputError("tokenizer.json: not valid JSON");
  const TokenizerSetting model = root()["model"];
  // Before the tables are looked at, since other kinds of model shape them differently.
  if (!model["type"].is_null() && model.type() != "BPE") model["type"].refuse_name();
  if (ids.empty()) model["vocab"].refuse("expected an object that maps tokens to ids");
  if (!model["merges"].items().empty()) model["merges"].refuse("expected one list");
}

bool TokenizerSetting::is_null() const { return value_ == nullptr || value_->is_null(); }

bool TokenizerSetting::is_object() const { return !is_null() && value_->is_object(); }

TokenizerSetting TokenizerSetting::operator[](std::string_view key) const {
  if (!is_object()) refuse("expected an object");
  const auto member = value_->find(std::string(key));
  const std::string quoted = quote(key);
  const std::string name = quoted.size() == key.size() + 2 ? std::string(key) : quoted;
  return {member == value_->end() ? nullptr : &*member, file_, path_.empty() ? name : path_ + '.' + name};
}

std::vector<std::string_view> TokenizerSetting::keys() const {
  if (!is_object()) refuse("expected an object");
  std::vector<std::string_view> result;
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>())
    result.emplace_back(key);
  return result;
}

std::vector<TokenizerSetting> TokenizerSetting::items() const {
  if (is_null() || !value_->is_array()) refuse("expected a list");
  std::vector<TokenizerSetting> result;
  for (const auto& item : *value_)
    result.emplace_back(&item, file_, fmt::format("{}[{}]", path_, result.size()));
  return result;
}

const std::string& TokenizerSetting::text() const {
  if (is_null() || !value_->is_string()) refuse("expected a string");
  return value_->get_ref<const std::string&>();
}

const std::string& TokenizerSetting::character() const {
  if (text().empty() || first_character_length(text()) != text().size()) refuse("expected one character");
  return text();
}

bool TokenizerSetting::flag(bool when_null) const {
  if (is_null()) return when_null;
  if (!value_->is_boolean()) refuse("expected true or false");
  return value_->get<bool>();
}

double TokenizerSetting::number() const {
  if (is_null() || !value_->is_number()) refuse("expected a number");
  return value_->get<double>();
}

int32_t TokenizerSetting::whole_number() const {
  if (is_null() || !value_->is_number_unsigned() || value_->get<uint64_t>() > max_token_id) {
    refuse(fmt::format("expected a whole number from 0 to {}", max_token_id));
  }
  return value_->get<int32_t>();
}

std::vector<TokenizerSetting> TokenizerSetting::stages(std::string_view list_key) const {
  constexpr size_t max_stages = 16;
  if (is_null()) return {};
  if (type() != "Sequence") return {*this};
  allow({list_key});
  std::vector<TokenizerSetting> result;
  for (const TokenizerSetting& item : (*this)[list_key].items()) {
    for (TokenizerSetting& stage : item.stages(list_key)) result.push_back(std::move(stage));
    if (result.size() > max_stages) refuse(fmt::format("more than {} stages", max_stages));
  }
  return result;
}

void TokenizerSetting::allow(std::initializer_list<std::string_view> known) const {
  for (const std::string_view key : keys()) {
    if (key != "type" && std::ranges::find(known, key) == known.end()) {
      refuse(fmt::format("the option {} is not supported", quote(key)));
    }
  }
}

void TokenizerSetting::refuse(std::string_view reason) const {
  throw InputError("{}: {}{}{}", file_, path_, path_.empty() ? "" : ": ", reason);
}

void TokenizerSetting::refuse_name() const { refuse(fmt::format("{} is not supported", quote(text()))); }

}  // namespace infer_dist
