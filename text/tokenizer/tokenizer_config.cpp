#include "text/tokenizer/tokenizer_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace infer_dist::text {
namespace {

bool has_stage_type(const nlohmann::json& stage, std::string_view type) {
  const auto found = stage.find("type");
  return found != stage.end() && found->is_string() && found->get_ref<const std::string&>() == type;
}

void remove_stages(nlohmann::json& sequence, const char* list_key, std::string_view type) {
  const auto list = sequence.find(list_key);
  if (list == sequence.end() || !list->is_array()) return;
  std::erase_if(list->get_ref<nlohmann::json::array_t&>(),
                [&](const nlohmann::json& stage) { return has_stage_type(stage, type); });
}

}  // namespace

TokenizerConfig::TokenizerConfig(std::string_view text)
    : settings_(std::make_shared<nlohmann::json>(
          parse_json_file(text.empty() ? "{}" : text, "tokenizer_config.json"))) {}

bool TokenizerConfig::has_class(std::string_view name) const {
  const JsonField given = root()["tokenizer_class"];
  return !given.is_null() && (given.string() == name || given.string() == std::string(name) + "Fast");
}

std::vector<JsonField> TokenizerConfig::added_tokens() const {
  const JsonField table = root()["added_tokens_decoder"];
  if (table.is_null()) return {};
  std::vector<std::string_view> ids = table.keys();
  std::ranges::sort(ids, {}, [](std::string_view id) { return std::pair(id.size(), id); });
  std::vector<JsonField> entries;
  entries.reserve(ids.size());
  for (const std::string_view id : ids) entries.push_back(table[id]);
  return entries;
}

std::vector<JsonField> TokenizerConfig::named_tokens() const {
  std::vector<JsonField> tokens;
  for (const char* name :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
    if (!root()[name].is_null()) tokens.push_back(root()[name]);
  }
  for (const char* name : {"additional_special_tokens", "extra_special_tokens"}) {
    const JsonField more = root()[name];
    if (more.is_object()) {
      for (const std::string_view key : more.keys()) tokens.push_back(more[key]);
    } else if (!more.is_null()) {
      std::ranges::move(more.items(), std::back_inserter(tokens));
    }
  }
  return tokens;
}

void TokenizerConfig::apply_prefix_space(TokenizerFile& file) const {
  const JsonField setting = root()["add_prefix_space"];
  if (setting.is_null()) return;
  nlohmann::json& stages = *file.settings;
  nlohmann::json& pre_tokenizer = stages["pre_tokenizer"];
  if (has_class("GPT2Tokenizer") && has_stage_type(pre_tokenizer, "ByteLevel")) {
    pre_tokenizer["add_prefix_space"] = setting.boolean_or(false);
  } else if (has_class("LlamaTokenizer") && !setting.boolean_or(true)) {
    if (has_stage_type(pre_tokenizer, "Metaspace")) pre_tokenizer["prepend_scheme"] = "never";
    remove_stages(stages["normalizer"], "normalizers", "Prepend");
    remove_stages(stages["decoder"], "decoders", "Strip");
  }
}

std::vector<std::string> TokenizerConfig::warnings(const PostProcessor& post_processor) const {
  std::vector<std::string> found;
  if (!has_class("LlamaTokenizer") && !has_class("GemmaTokenizer")) return found;
  for (const auto& [name, adds] : {std::pair("add_bos_token", !post_processor.before.empty()),
                                   std::pair("add_eos_token", !post_processor.after.empty())}) {
    if (root()[name].boolean_or(adds) == adds) continue;
    found.push_back(
        fmt::format("tokenizer_config.json sets {} to {}, which is ignored, as in transformers 5: "
                    "tokenizer.json adds {} token",
                    name, !adds, adds ? "that" : "no such"));
  }
  return found;
}

}  // namespace infer_dist::text
