#include "frontend/reasoning.h"

#include <algorithm>

#include "core/error.h"
#include "frontend/json_text.h"
#include "text/incremental_decoder.h"

namespace infer_dist {
namespace {

// Those around the markers belong to them: templates put them back.
std::string_view after_newlines(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

std::string_view between_newlines(std::string_view text) {
  return after_newlines(text.substr(0, text.find_last_not_of('\n') + 1));
}

}  // namespace

ReasoningBlock find_reasoning_block(std::string_view parser, const Tokenizer* tokenizer) {
  const auto token_of = [&](std::string_view marker) {
    const std::optional<int32_t> token = tokenizer == nullptr ? std::nullopt : tokenizer->find_token(marker);
    if (!token)
      throw InputError("--reasoning-parser {} needs the token {}, which the model lacks", parser, marker);
    return *token;
  };
  // R1 always thinks, and may leave out the first marker.
  ReasoningBlock block{
      .open_text = "<think>", .close_text = "</think>", .begins_inside = parser == "deepseek_r1"};
  block.open_token = token_of(block.open_text);
  block.close_token = token_of(block.close_text);
  return block;
}

std::optional<ReasoningBlock> reasoning_after(std::string_view prompt, size_t continued_bytes,
                                              ReasoningBlock block) {
  // Only a marker in the reply or just before it counts, and none of an earlier message.
  const std::string_view reply = prompt.substr(prompt.size() - std::min(continued_bytes, prompt.size()));
  const std::string_view before = trim_json_space(prompt.substr(0, prompt.size() - reply.size()));
  const auto in_reply = [&](std::string_view marker) { return reply.find(marker) != std::string_view::npos; };
  if (in_reply(block.close_text)) return std::nullopt;
  if (in_reply(block.open_text) || before.ends_with(block.open_text)) {
    block.begins_inside = true;
  } else if (before.ends_with(block.close_text) || !trim_json_space(reply).empty()) {
    return std::nullopt;
  }
  return block;
}

ReasonedText split_reasoning(const ReasoningBlock& block, IncrementalDecoder decoder,
                             std::span<const int32_t> tokens, std::string_view text) {
  const auto slice = [&](size_t begin, size_t end) {
    return text.substr(std::min(begin, text.size()), end - begin);
  };
  bool inside = block.begins_inside;
  bool blank = true;  // so far
  size_t begin = 0;
  size_t decoded = 0;
  for (const int32_t token : tokens) {
    const std::string piece = decoder.push(token);
    decoded += piece.size();
    if (inside && token == block.close_token) {
      // A special token may have no text.
      const size_t end = decoded - (piece.ends_with(block.close_text) ? block.close_text.size() : 0);
      return {between_newlines(slice(begin, end)), after_newlines(slice(decoded, SIZE_MAX))};
    }
    if (blank && token == block.open_token) {
      inside = true;
      begin = decoded;
    }
    blank = blank && trim_json_space(piece).empty();
    if (!inside && !blank) break;
  }
  if (!inside) return {.answer = text};
  return {.reasoning = between_newlines(slice(begin, SIZE_MAX))};
}

}  // namespace infer_dist
