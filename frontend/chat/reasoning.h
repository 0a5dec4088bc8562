#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace infer_dist {

class Tokenizer;

// The thinking that may come before a chat's answer. Constraints and stop strings hold for the answer only.
struct ReasoningBlock {
  // The texts are static. A marker that the tokenizer has a token for counts only as that token, and one
  // without (-1) counts wherever the output spells it.
  std::string_view open_text;
  std::string_view close_text;
  int32_t open_token = -1;
  int32_t close_token = -1;
  // True: the output begins inside the block. False: it may open one, with nothing but white space before.
  bool begins_inside = false;
};

constexpr std::array<std::string_view, 2> reasoning_parser_names = {"deepseek_r1", "qwen3"};

// The block of a reply whose prompt has no marker. Throws InputError without a tokenizer.
ReasoningBlock find_reasoning_block(std::string_view parser, const Tokenizer* tokenizer);

// Nothing when the reply is past its thinking. The prompt's last `continued_bytes` are the reply's beginning.
std::optional<ReasoningBlock> reasoning_after(std::string_view prompt, size_t continued_bytes,
                                              ReasoningBlock block);

struct ReasoningSplit {
  std::optional<std::string_view> reasoning;  // absent without a block
  std::optional<std::string_view> answer;     // absent if the block did not close
};

// Tells the reasoning of one output from its answer, token by token. The caller keeps the output's text: the
// splitter appends all that comes before the answer, and the caller appends the answer.
class ReasoningSplitter {
 public:
  explicit ReasoningSplitter(const ReasoningBlock& block) : block_(block) {}

  // Takes a token and its decoded `piece`, and returns the text that is now known to be part of the answer.
  std::string push(int32_t token, std::string piece, std::string& text);
  // The same for the output's last piece, which belongs to no token.
  std::string finish(std::string piece, std::string& text);

  bool is_inside() const {
    return part_ == Part::reasoning || (part_ == Part::opening && block_.begins_inside);
  }
  // Both parts only grow from one call to the next.
  ReasoningSplit split(std::string_view text) const;

 private:
  // The output goes through these in order. It may skip from `opening` to `answer`.
  enum class Part { opening, reasoning, newlines, answer };

  // These return the text that belongs to a later part.
  std::string take_opening(int32_t token, const std::string& piece, std::string& text);
  std::string take_reasoning(int32_t token, const std::string& piece, std::string& text);

  ReasoningBlock block_;
  Part part_ = Part::opening;
  bool finished_ = false;
  std::string held_;  // in the opening: white space, and then perhaps the beginning of the marker
  size_t blank_ = 0;  // the length of that white space
  // Offsets in the text.
  std::optional<size_t> reasoning_begin_;
  size_t reasoning_end_ = 0;
  size_t answer_begin_ = 0;
};

}  // namespace infer_dist
