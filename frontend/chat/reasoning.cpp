#include "frontend/chat/reasoning.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "frontend/protocol/json_text.h"
#include "text/tokenizer/tokenizer.h"

namespace infer_dist::frontend {
namespace {

// Newlines next to the markers are dropped, since templates add them again in the next turn.
std::string_view after_newlines(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

std::string_view between_newlines(std::string_view text) {
  return after_newlines(text.substr(0, text.find_last_not_of('\n') + 1));
}

// Drops a tail of `text` that may be the beginning of the marker.
std::string_view before_partial_marker(std::string_view text, std::string_view marker) {
  size_t length = std::min(text.size(), marker.size());
  while (!text.ends_with(marker.substr(0, length))) --length;
  return text.substr(0, text.size() - length);
}

// Equals no marker's token, not even the -1 of a marker that has none.
constexpr int32_t not_a_token = -2;

}  // namespace

ReasoningBlock find_reasoning_block(std::string_view parser, const text::Tokenizer* tokenizer) {
  if (tokenizer == nullptr) throw InputError("--reasoning-parser needs a tokenizer, and the model has none");
  // DeepSeek-R1 always reasons, and may leave out <think>.
  ReasoningBlock block{
      .open_text = "<think>", .close_text = "</think>", .begins_inside = parser == "deepseek_r1"};
  block.open_token = tokenizer->find_token(block.open_text).value_or(-1);
  block.close_token = tokenizer->find_token(block.close_text).value_or(-1);
  return block;
}

std::optional<ReasoningBlock> reasoning_after(std::string_view prompt, size_t continued_bytes,
                                              ReasoningBlock block) {
  // Only a marker in the continued reply, or directly before it, counts. Those in earlier messages do not.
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

std::string ReasoningSplitter::push(int32_t token, std::string piece, std::string& text) {
  if (part_ == Part::opening) piece = take_opening(token, piece, text);
  if (part_ == Part::reasoning) piece = take_reasoning(token, piece, text);
  if (part_ == Part::newlines) {
    const size_t newlines = piece.size() - after_newlines(piece).size();
    text.append(newlines, '\n');
    piece.erase(0, newlines);
    answer_begin_ = text.size();
    if (!piece.empty()) part_ = Part::answer;
  }
  return piece;
}

std::string ReasoningSplitter::finish(std::string piece, std::string& text) {
  finished_ = true;
  return push(not_a_token, std::move(piece), text);
}

std::string ReasoningSplitter::take_opening(int32_t token, const std::string& piece, std::string& text) {
  held_ += piece;
  blank_ = std::min(held_.find_first_not_of(json_space, blank_), held_.size());
  const std::string_view begun = std::string_view(held_).substr(blank_);
  const bool is_spelled = block_.open_token < 0;
  const bool opens = is_spelled ? begun.starts_with(block_.open_text) : token == block_.open_token;
  const bool may_open = is_spelled ? block_.open_text.starts_with(begun) : begun.empty();
  const bool closes = block_.begins_inside && token == block_.close_token;
  if (!opens && may_open && !closes && !finished_) return {};

  if (opens) {
    const size_t length = is_spelled ? blank_ + block_.open_text.size() : held_.size();
    text.append(held_, 0, length);
    held_.erase(0, length);
  }
  part_ = opens || block_.begins_inside ? Part::reasoning : Part::answer;
  if (part_ == Part::reasoning) reasoning_begin_ = text.size();
  return std::exchange(held_, {});
}

std::string ReasoningSplitter::take_reasoning(int32_t token, const std::string& piece, std::string& text) {
  const std::string_view marker = block_.close_text;
  const size_t searched = text.size() - std::min(text.size() - *reasoning_begin_, marker.size() - 1);
  text += piece;
  std::string rest;
  if (block_.close_token >= 0) {
    if (token != block_.close_token) return {};
    // If the marker is a skipped special token, its piece is empty and there is nothing to cut off.
    reasoning_end_ = text.size() - (piece.ends_with(marker) ? marker.size() : 0);
  } else {
    reasoning_end_ = text.find(marker, searched);
    if (reasoning_end_ == std::string::npos) return {};
    rest = text.substr(reasoning_end_ + marker.size());
    text.resize(reasoning_end_ + marker.size());
  }
  part_ = Part::newlines;
  return rest;
}

ReasoningSplit ReasoningSplitter::split(std::string_view text) const {
  if (!reasoning_begin_) return {.answer = text};
  if (part_ != Part::reasoning) {
    return {between_newlines(text.substr(*reasoning_begin_, reasoning_end_ - *reasoning_begin_)),
            text.substr(answer_begin_)};
  }
  const std::string_view reasoning = text.substr(*reasoning_begin_);
  const bool may_end_in_marker = block_.close_token < 0 && !finished_;
  return {
      between_newlines(may_end_in_marker ? before_partial_marker(reasoning, block_.close_text) : reasoning)};
}

}  // namespace infer_dist::frontend
