#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The reasoning parser: separates a model's <think> block from its answer as the tokens arrive.

namespace infer_dist::text {
class Tokenizer;
}  // namespace infer_dist::text

namespace infer_dist::frontend {

// The markers of the reasoning that may precede a chat's answer. Constraints and stop strings apply only to
// the answer.
struct ReasoningBlock {
  // The texts have static storage. If the tokenizer has a token for a marker, only that token counts. If not,
  // the token is -1 and the marker counts wherever the output spells it.
  std::string_view open_text;
  std::string_view close_text;
  int32_t open_token = -1;
  int32_t close_token = -1;
  // If true, the output begins as reasoning. If false, it may open a block, with only white space before it.
  bool begins_inside = false;
};

constexpr std::array<std::string_view, 2> reasoning_parser_names = {"deepseek_r1", "qwen3"};

// The markers for a --reasoning-parser, before any prompt is considered. Throws InputError without a
// tokenizer.
ReasoningBlock find_reasoning_block(std::string_view parser, const text::Tokenizer* tokenizer);

// Adjusts `block` to how the prompt ends. Returns nullopt if the prompt is already past the reasoning. The
// last `continued_bytes` of the prompt are the beginning of the reply, as with continue_final_message.
std::optional<ReasoningBlock> reasoning_after(std::string_view prompt, size_t continued_bytes,
                                              ReasoningBlock block);

struct ReasoningSplit {
  std::optional<std::string_view> reasoning;  // unset if the output has no reasoning block
  std::optional<std::string_view> answer;     // unset if the output is still inside the block
};

// Splits one output into reasoning and answer, token by token. The caller owns the output's `text`. The
// splitter appends everything that precedes the answer, and the caller appends the answer, after checking it
// for stop strings.
class ReasoningSplitter {
 public:
  explicit ReasoningSplitter(const ReasoningBlock& block) : block_(block) {}

  // Takes a token and its decoded `piece`. Returns the text that is now known to belong to the answer.
  std::string push(int32_t token, std::string piece, std::string& text);
  // Like `push`, for the text that the detokeniser flushes at the end.
  std::string finish(std::string piece, std::string& text);

  bool is_inside() const {
    return part_ == Part::reasoning || (part_ == Part::opening && block_.begins_inside);
  }
  // Returns views into `text`. Both parts only grow from one call to the next, so they can be streamed.
  ReasoningSplit split(std::string_view text) const;

 private:
  // The output passes through these states in order, or skips from `opening` straight to `answer`.
  enum class Part { opening, reasoning, newlines, answer };

  // Each consumes the text of its own state, and returns what belongs to a later one.
  std::string take_opening(int32_t token, const std::string& piece, std::string& text);
  std::string take_reasoning(int32_t token, const std::string& piece, std::string& text);

  ReasoningBlock block_;
  Part part_ = Part::opening;
  bool finished_ = false;
  std::string held_;  // while `opening`: leading white space, perhaps followed by a partial marker
  size_t blank_ = 0;  // the length of the white space in `held_`
  // Byte offsets into the caller's text.
  std::optional<size_t> reasoning_begin_;
  size_t reasoning_end_ = 0;
  size_t answer_begin_ = 0;
};

}  // namespace infer_dist::frontend
