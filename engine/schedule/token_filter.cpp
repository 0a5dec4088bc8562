#include "engine/schedule/token_filter.h"

#include <algorithm>
#include <functional>

namespace infer_dist::engine {

TokenFilter::TokenFilter(const SequenceRequest& request, int32_t mask_words)
    : allowed_(request.allowed_tokens), banned_(request.banned_sequences), mask_words_(mask_words) {
  if (!banned_) return;
  for (const std::vector<int32_t>& ban : *banned_) longest_ban_ = std::max(longest_ban_, ban.size());
}

std::shared_ptr<const TokenMask> TokenFilter::narrow(const std::shared_ptr<const TokenMask>& mask) const {
  if (banned_next_.empty() && !(mask && allowed_)) return mask ? mask : allowed_;
  TokenMask narrowed = allowed_ ? *allowed_ : TokenMask(mask_words_, ~0U);
  if (mask) std::ranges::transform(narrowed, *mask, narrowed.begin(), std::bit_and());
  for (const int32_t token : banned_next_) forbid_token(narrowed, token);
  return std::make_shared<const TokenMask>(std::move(narrowed));
}

bool TokenFilter::advance(int32_t token) {
  if (allowed_ && !allows_token(*allowed_, token)) return false;
  if (!banned_) return true;
  if (std::ranges::count(banned_next_, token) > 0) return false;
  recent_.push_back(token);
  if (recent_.size() >= longest_ban_) recent_.erase(recent_.begin());
  banned_next_.clear();
  for (const std::vector<int32_t>& ban : *banned_) {
    if (ban.size() - 1 <= recent_.size() && std::equal(ban.rbegin() + 1, ban.rend(), recent_.rbegin()))
      banned_next_.push_back(ban.back());
  }
  return true;
}

std::shared_ptr<const TokenMask> MaskInterner::intern(std::shared_ptr<const TokenMask> mask) {
  constexpr size_t remembered = 16;
  if (!mask) return mask;
  for (const std::shared_ptr<const TokenMask>& known : latest_) {
    if (known == mask || *known == *mask) return known;
  }
  if (latest_.size() == remembered) latest_.pop_back();
  return latest_.emplace_front(std::move(mask));
}

}  // namespace infer_dist::engine
