#include "text/tokenizer/incremental_decoder.h"

#include <utility>

#include "text/tokenizer/tokenizer_parts.h"
#include "text/utf8.h"

namespace infer_dist::text {

IncrementalDecoder::IncrementalDecoder(const Tokenizer& tokenizer, std::span<const int32_t> prompt,
                                       bool skip_special_tokens)
    : parts_(tokenizer.parts_.get()),
      skip_special_tokens_(skip_special_tokens),
      strip_allowance_(parts_->decoder.max_stripped()) {
  for (const int32_t token : prompt) push(token);
}

std::string IncrementalDecoder::push(int32_t token) {
  const auto spelling = parts_->spelling(token, skip_special_tokens_);
  if (!spelling) return {};
  pending_ += parts_->decoder.bytes_of(*spelling, std::exchange(at_first_token_, false));
  return release(unfinished_utf8_length(pending_));
}

std::string IncrementalDecoder::finish() { return release(0); }

std::string IncrementalDecoder::release(size_t kept) {
  const size_t length = pending_.size() - kept;
  std::string text = parts_->decoder.repair(std::string_view(pending_).substr(0, length));
  pending_.erase(0, length);
  parts_->decoder.strip(text, strip_allowance_);
  return text;
}

}  // namespace infer_dist::text
