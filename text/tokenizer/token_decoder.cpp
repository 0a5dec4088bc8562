#include "text/tokenizer/token_decoder.h"

#include <fmt/core.h>

#include <charconv>
#include <optional>

#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/utf8.h"

namespace infer_dist::text {
namespace {

// Parses a byte-fallback token such as "<0x0A>".
std::optional<char> parse_fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace

TokenDecoder::TokenDecoder(const JsonField& setting) {
  if (setting.is_null()) {
    rewrites_.emplace_back([](std::string_view spelling, bool is_first, size_t /*max_bytes*/) {
      return std::string(is_first ? "" : " ").append(spelling);
    });
  }
  enum class Phase { tokens, bytes, joined, stripped };
  Phase phase = Phase::tokens;
  for (const JsonField& stage : stages_of(setting, "decoders")) {
    const std::string& type = stage_type(stage);
    const auto advance = [&](bool in_place, Phase next) {
      if (!in_place) stage.fail(fmt::format("{} is not supported at this place among the decoders", type));
      phase = next;
    };
    if (type == "Replace" || type == "Metaspace") {
      advance(phase == Phase::tokens, Phase::tokens);
      rewrites_.push_back(read_rewrite(stage));
    } else if (type == "ByteLevel") {
      allow_options(stage, {"add_prefix_space", "trim_offsets", "use_regex"});
      advance(phase == Phase::tokens, Phase::joined);
      bytes_ = Bytes::byte_level;
    } else if (type == "ByteFallback") {
      allow_options(stage, {});
      advance(phase == Phase::tokens, Phase::bytes);
      bytes_ = Bytes::fallback;
    } else if (type == "Fuse") {
      allow_options(stage, {});
      advance(phase != Phase::stripped, Phase::joined);
    } else if (type == "Strip") {
      allow_options(stage, {"content", "start", "stop"});
      advance(phase == Phase::joined, Phase::stripped);
      if (stage["stop"].integer(0) != 0) stage["stop"].fail("only 0 is supported");
      stripped_ = read_character(stage["content"]);
      max_stripped_ = static_cast<int32_t>(stage["start"].integer(0, max_token_id));
    } else {
      refuse_name(stage["type"]);
    }
  }
}

TokenDecoder::Rewrite TokenDecoder::read_rewrite(const JsonField& setting) {
  if (stage_type(setting) == "Metaspace") {
    const Metaspace metaspace(setting);
    return [pattern = TextPattern::literal(metaspace.replacement),
            prepends = metaspace.prepend != Metaspace::Prepend::never](std::string_view spelling,
                                                                       bool is_first, size_t max_bytes) {
      return pattern.replace_all(spelling, is_first && prepends ? "" : " ", max_bytes);
    };
  }
  allow_options(setting, {"pattern", "content"});
  return [pattern = TextPattern::read(setting["pattern"]), content = setting["content"].string()](
             std::string_view spelling, bool /*is_first*/, size_t max_bytes) {
    return pattern.replace_all(spelling, content, max_bytes);
  };
}

TokenDecoder::Piece TokenDecoder::piece_of(std::string_view spelling, bool is_first) const {
  std::string text(spelling);
  for (const Rewrite& rewrite : rewrites_)
    text = rewrite(text, is_first, max_rewritten_size(spelling.size()));
  if (bytes_ == Bytes::byte_level) {
    if (std::optional<std::string> bytes = from_byte_level(text)) return {std::move(*bytes)};
  } else if (bytes_ == Bytes::fallback) {
    if (const std::optional<char> byte = parse_fallback_byte(text)) return {std::string(1, *byte), true};
  }
  return {std::move(text)};
}

std::string TokenDecoder::repair(std::string_view bytes) const {
  if (bytes_ != Bytes::fallback) return repair_utf8(bytes);
  // With byte fallback each stray byte was its own token, so each gets its own U+FFFD.
  std::string text;
  for (size_t valid = valid_utf8_length(bytes); valid < bytes.size(); valid = valid_utf8_length(bytes)) {
    text.append(bytes.substr(0, valid)).append(replacement_character);
    bytes.remove_prefix(valid + 1);
  }
  return text.append(bytes);
}

void TokenDecoder::strip(std::string& text, int32_t& allowance) const {
  size_t begin = 0;
  for (; allowance > 0 && std::string_view(text).substr(begin).starts_with(stripped_); --allowance) {
    begin += stripped_.size();
  }
  text.erase(0, begin);
  if (!text.empty()) allowance = 0;
}

std::string TokenDecoder::decode(std::span<const std::string_view> spellings) const {
  std::string bytes;
  std::string run;  // consecutive fallback bytes; Hugging Face's tokenizers replaces all if any is invalid
  const auto end_run = [&] {
    if (is_valid_utf8(run)) {
      bytes += run;
    } else {
      for (size_t i = 0; i < run.size(); ++i) bytes += replacement_character;
    }
    run.clear();
  };
  for (size_t i = 0; i < spellings.size(); ++i) {
    const Piece piece = piece_of(spellings[i], i == 0);
    if (!piece.is_fallback_byte) end_run();
    (piece.is_fallback_byte ? run : bytes) += piece.bytes;
  }
  end_run();

  std::string text = repair(bytes);
  int32_t allowance = max_stripped_;
  strip(text, allowance);
  return text;
}

}  // namespace infer_dist::text
