#include "text/tokenizer/tokenizer_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/base/format.h"
#include "text/utf8.h"

namespace infer_dist::text {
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
  const JsonField model = root()["model"];
  // Check the model's type first, since other types than BPE have another form of vocabulary.
  if (!model["type"].is_null() && stage_type(model) != "BPE") refuse_name(model["type"]);
  if (ids.empty()) model["vocab"].fail("expected an object that maps tokens to ids");
  if (!model["merges"].items().empty()) model["merges"].fail("expected one list");
}

std::vector<JsonField> stages_of(const JsonField& setting, std::string_view list_key) {
  constexpr size_t max_stages = 16;
  if (setting.is_null()) return {};
  if (stage_type(setting) != "Sequence") return {setting};
  allow_options(setting, {list_key});
  std::vector<JsonField> result;
  for (const JsonField& item : setting[list_key].items()) {
    for (JsonField& stage : stages_of(item, list_key)) result.push_back(std::move(stage));
    if (result.size() > max_stages) setting.fail(fmt::format("more than {} stages", max_stages));
  }
  return result;
}

void allow_options(const JsonField& stage, std::initializer_list<std::string_view> known) {
  for (const std::string_view key : stage.keys()) {
    if (key != "type" && std::ranges::find(known, key) == known.end())
      stage.fail(fmt::format("the option {} is not supported", quote(key)));
  }
}

void refuse_name(const JsonField& setting) {
  setting.fail(fmt::format("{} is not supported", quote(setting.string())));
}

const std::string& read_character(const JsonField& setting) {
  const std::string& text = setting.string();
  if (text.empty() || first_character_length(text) != text.size()) setting.refuse("one character");
  return text;
}

}  // namespace infer_dist::text
