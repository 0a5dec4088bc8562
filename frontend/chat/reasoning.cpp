#include "frontend/chat/reasoning.h"

#include <algorithm>

#include "core/error.h"
#include "frontend/protocol/json_text.h"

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

void ReasoningSplitter::take(int32_t token) {
  const std::string piece = decoder_.push(token);
  decoded_ += piece.size();
  if (inside_ && token == block_.close_token) {
    // A special token may have no text.
    end_ = decoded_ - (piece.ends_with(block_.close_text) ? block_.close_text.size() : 0);
    closed_ = true;
    return;
  }
  if (blank_ && token == block_.open_token) {
    inside_ = true;
    begin_ = decoded_;
  }
  blank_ = blank_ && trim_json_space(piece).empty();
}

ReasonedText ReasoningSplitter::split(std::span<const int32_t> tokens, std::string_view text) {
  for (; taken_ < tokens.size() && !closed_ && (inside_ || blank_); ++taken_) take(tokens[taken_]);
  if (!inside_) return {.answer = text};
  const auto slice = [&](size_t begin, size_t end) {
    return text.substr(std::min(begin, text.size()), end - begin);
  };
  ReasonedText parts{between_newlines(slice(begin_, end_))};
  if (closed_) parts.answer = after_newlines(slice(decoded_, SIZE_MAX));
  return parts;
}

}  // namespace infer_dist
