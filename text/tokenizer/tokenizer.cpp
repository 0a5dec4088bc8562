#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "text/tokenizer/tokenizer_parts.h"
#include "text/utf8.h"

namespace infer_dist::text {
namespace {

using Ranges = std::span<const UntrustedRanges::Range>;

Ranges overlapping(Ranges ranges, size_t begin, size_t end) {
  return {std::ranges::upper_bound(ranges, begin, {}, &UntrustedRanges::Range::end),
          std::ranges::lower_bound(ranges, end, {}, &UntrustedRanges::Range::begin)};
}

// Whether the token found at `offset` overlaps an untrusted range and is to stay text. `ranges` are those of
// `untrusted` from index `first` on, mapped to the text being searched.
bool stays_plain_text(const AddedToken& token, size_t offset, const UntrustedRanges& untrusted, Ranges ranges,
                      size_t first) {
  const size_t end = offset + token.spelling.size();
  // Ignore a space that the normalizer has prefixed to the token. It may come from a user's text even if the
  // token itself is the template's.
  const size_t begin = token.spelling.ends_with(token.content) ? end - token.content.size() : offset;
  return std::ranges::any_of(overlapping(ranges, begin, end), [&](const UntrustedRanges::Range& range) {
    return untrusted.stays_text(first + (&range - ranges.data()), token.content, token.special);
  });
}

// Maps `ranges` to offsets in the normalized `piece`, which begins at offset `start` of the raw text.
std::vector<UntrustedRanges::Range> normalized_ranges(Ranges ranges, std::string_view piece, size_t start,
                                                      const Normalizer& normalizer) {
  // Each stretch between two offsets is normalized together with the previous stretch, since a normalizer may
  // add a prefix or compose characters. That takes linear time, unlike normalizing every prefix of the piece.
  size_t before = 0;
  size_t last = 0;
  size_t mapped = 0;
  const auto advance_to = [&](size_t offset) {
    offset = std::clamp(offset, start, start + piece.size()) - start;
    if (offset == last) return mapped;
    const size_t without = normalizer.normalize(piece.substr(before, last - before)).size();
    const size_t with = normalizer.normalize(piece.substr(before, offset - before)).size();
    before = std::exchange(last, offset);
    return mapped += std::max(with, without) - without;
  };
  std::vector<UntrustedRanges::Range> moved;
  moved.reserve(ranges.size());
  for (const UntrustedRanges::Range range : ranges)
    moved.push_back({advance_to(range.begin), advance_to(range.end)});
  return moved;
}

}  // namespace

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
  // Special tokens are skipped by id. Hugging Face's tokenizers skips them by their strings, and so misses
  // those that the normalizer changes.
  if (skip_special_tokens && found->second.special) return std::nullopt;
  return found->second.spelling;
}

Tokenizer::Tokenizer(std::string_view tokenizer_json, std::string_view config_json) {
  TokenizerFile file(tokenizer_json);
  // "truncation" and "padding" are accepted and ignored. They are left over from training, and transformers
  // turns them off too.
  allow_options(file.root(), {"version", "truncation", "padding", "added_tokens", "normalizer",
                              "pre_tokenizer", "model", "post_processor", "decoder"});
  const JsonField version = file.root()["version"];
  if (!version.is_null() && version.string() != "1.0") refuse_name(version);
  const TokenizerConfig config(config_json);
  config.apply_prefix_space(file);
  parts_ = std::make_unique<const Parts>(file, config);
}

Tokenizer::Tokenizer(Tokenizer&& other) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&& other) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<int32_t> Tokenizer::encode(std::string_view text, bool add_special_tokens,
                                       const UntrustedRanges& untrusted) const {
  if (const size_t valid = valid_utf8_length(text); valid < text.size()) {
    throw InputError("the text is not valid UTF-8 at byte {}", valid);
  }
  std::vector<int32_t> tokens;
  if (add_special_tokens) tokens = parts_->post_processor.before;

  BpeModel::Workspace workspace;
  const PreTokenizer::Sink encode_word = [&](PreTokenizer::Word word) {
    parts_->model.encode(word.text, workspace, tokens);
  };
  const auto stays_in_raw_text = [&](const AddedToken& token, size_t offset) {
    return stays_plain_text(token, offset, untrusted, untrusted.ranges, 0);
  };
  for (const AddedTokenFinder::Piece& raw : parts_->added.in_raw_text.split(text, stays_in_raw_text)) {
    if (raw.token) {
      tokens.push_back(*raw.token);
      continue;
    }
    const std::string normalized = parts_->normalizer.normalize(raw.text);
    const size_t start = raw.text.data() - text.data();
    const Ranges inside = overlapping(untrusted.ranges, start, start + raw.text.size());
    std::vector<UntrustedRanges::Range> moved;  // computed only if a token is found, which is rare
    const auto stays_in_piece = [&](const AddedToken& token, size_t offset) {
      if (inside.empty()) return false;
      if (moved.empty()) moved = normalized_ranges(inside, raw.text, start, parts_->normalizer);
      return stays_plain_text(token, offset, untrusted, moved, inside.data() - untrusted.ranges.data());
    };
    for (const AddedTokenFinder::Piece& piece :
         parts_->added.in_normalized_text.split(normalized, stays_in_piece)) {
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

}  // namespace infer_dist::text
