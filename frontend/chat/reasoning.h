#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "text/tokenizer/incremental_decoder.h"

namespace infer_dist {

// The thinking that may come before a chat's answer. Constraints hold for the answer only.
struct ReasoningBlock {
  // Each marker is one token. The texts are static.
  std::string_view open_text;
  std::string_view close_text;
  int32_t open_token = 0;
  int32_t close_token = 0;
  // True: the output begins inside the block. False: it may open one, with nothing but white space before.
  bool begins_inside = false;
};

constexpr std::array<std::string_view, 2> reasoning_parser_names = {"deepseek_r1", "qwen3"};

// The block of a reply whose prompt has no marker. Throws InputError if the tokenizer lacks the markers.
ReasoningBlock find_reasoning_block(std::string_view parser, const Tokenizer* tokenizer);

// Nothing when the reply is past its thinking. The prompt's last `continued_bytes` are the reply's beginning.
std::optional<ReasoningBlock> reasoning_after(std::string_view prompt, size_t continued_bytes,
                                              ReasoningBlock block);

struct ReasonedText {
  std::optional<std::string_view> reasoning;  // absent without a block
  std::optional<std::string_view> answer;     // absent if the block did not close
};

// Follows one choice as it grows.
class ReasoningSplitter {
 public:
  ReasoningSplitter(const ReasoningBlock& block, IncrementalDecoder decoder)
      : block_(block), decoder_(std::move(decoder)), inside_(block.begins_inside) {}

  // The decoder gives `text` from `tokens`, or more if a stop string holds back or has cut the text.
  ReasonedText split(std::span<const int32_t> tokens, std::string_view text);
  // Until then, the next token may open the block. Afterwards both parts only grow.
  bool is_settled() const { return !blank_ || closed_; }

 private:
  void take(int32_t token);

  ReasoningBlock block_;
  IncrementalDecoder decoder_;
  bool inside_;
  bool blank_ = true;  // so far
  bool closed_ = false;
  size_t taken_ = 0;
  // In the text.
  size_t begin_ = 0;
  size_t end_ = SIZE_MAX;
  size_t decoded_ = 0;
};

}  // namespace infer_dist
