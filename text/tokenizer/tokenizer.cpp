#include "text/tokenizer/tokenizer.h"

#include <algorithm>

#include "core/error.h"
#include "text/tokenizer/tokenizer_parts.h"
#include "text/utf8.h"

namespace infer_dist {

Tokenizer::Parts::Parts(TokenizerFile& file, const TokenizerConfig& config)
    : normalizer(file.root()["normalizer"]),
      pre_tokenizer(file.root()["pre_tokenizer"]),
      model(file),
      added(file.root()["added_tokens"], config, model.vocabulary(), normalizer),
      post_processor(file.root()["post_processor"]),
      decoder(file.root()["decoder"]),
      warnings(config.warnings(post_processor)) {}

std::optional<std::string_view> Tokenizer::Parts::spelling(int32_t token, bool skip_special_tokens) const {
  const auto found = added.by_id.find(token);
  if (found == added.by_id.end()) return model.vocabulary().spelling(token);
  // By id. The library goes by spelling, and so lets one through that the normalizer has changed.
  if (skip_special_tokens && found->second.special) return std::nullopt;
  return found->second.spelling;
}

Tokenizer::Tokenizer(std::string_view tokenizer_json, std::string_view config_json) {
  TokenizerFile file(tokenizer_json);
  // Truncation and padding are left over from training; transformers switches them off too.
  file.root().allow({"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer",
                     "model", "post_processor", "decoder"});
  const TokenizerSetting version = file.root()["version"];
  if (!version.is_null() && version.text() != "1.0") version.refuse_name();
  const TokenizerConfig config(config_json);
  config.apply_prefix_space(file);
  parts_ = std::make_unique<const Parts>(file, config);
}

Tokenizer::Tokenizer(Tokenizer&& other) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&& other) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<int32_t> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  if (const size_t valid = valid_utf8_length(text); valid < text.size()) {
    throw InputError("the text is not valid UTF-8 at byte {}", valid);
  }
  std::vector<int32_t> tokens;
  if (add_special_tokens) tokens = parts_->post_processor.before;

  BpeModel::Workspace workspace;
  const PreTokenizer::Sink encode_word = [&](PreTokenizer::Word word) {
    parts_->model.encode(word.text, workspace, tokens);
  };
  for (const AddedTokenFinder::Piece& raw : parts_->added.in_raw_text.split(text)) {
    if (raw.token) {
      tokens.push_back(*raw.token);
      continue;
    }
    const std::string normalized = parts_->normalizer.normalize(raw.text);
    for (const AddedTokenFinder::Piece& piece : parts_->added.in_normalized_text.split(normalized)) {
      if (piece.token) {
        tokens.push_back(*piece.token);
      } else {
        const bool at_start = raw.text.data() == text.data() && piece.text.data() == normalized.data();
        parts_->pre_tokenizer.split({piece.text, at_start}, encode_word);
      }
    }
  }

  const std::vector<int32_t>& after = parts_->post_processor.after;
  if (add_special_tokens) tokens.insert(tokens.end(), after.begin(), after.end());
  return tokens;
}

std::span<const int32_t> Tokenizer::added_before() const { return parts_->post_processor.before; }
std::span<const int32_t> Tokenizer::added_after() const { return parts_->post_processor.after; }

std::string Tokenizer::decode(std::span<const int32_t> tokens, bool skip_special_tokens) const {
  std::vector<std::string_view> spellings;
  spellings.reserve(tokens.size());
  for (const int32_t token : tokens) {
    if (const auto spelling = parts_->spelling(token, skip_special_tokens)) spellings.push_back(*spelling);
  }
  return parts_->decoder.decode(spellings);
}

std::optional<int32_t> Tokenizer::find_token(std::string_view spelling) const {
  const auto found = parts_->added.by_content.find(spelling);
  return found != parts_->added.by_content.end() ? found->second : parts_->model.vocabulary().find(spelling);
}

std::string Tokenizer::token_bytes(int32_t token) const {
  const auto spelling = parts_->spelling(token, false);
  return spelling ? parts_->decoder.bytes_of(*spelling, false) : std::string();
}

bool Tokenizer::is_special(int32_t token) const {
  const auto found = parts_->added.by_id.find(token);
  return found != parts_->added.by_id.end() && found->second.special;
}

const std::vector<std::string>& Tokenizer::warnings() const { return parts_->warnings; }

int32_t Tokenizer::size() const {
  const auto& added = parts_->added.by_id;
  return std::max(parts_->model.vocabulary().id_limit(), added.empty() ? 0 : added.rbegin()->first + 1);
}

}  // namespace infer_dist
