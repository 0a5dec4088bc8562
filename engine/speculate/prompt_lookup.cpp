#include "engine/speculate/prompt_lookup.h"

#include <algorithm>

namespace infer_dist::engine {

// The tokens that follow the best match, or none. A linear scan needs no index: per token, it is far cheaper
// than the attention of the same step.
std::span<const int32_t> PromptLookup::continuation(std::span<const int32_t> tokens) const {
  const auto last = tokens.rbegin();
  std::span<const int32_t> found;
  int64_t length = shortest_ - 1;
  for (auto end = last; length < longest_;) {
    end = std::find(end + 1, tokens.rend(), *last);
    if (end == tokens.rend()) break;
    const int64_t most = std::min<int64_t>(longest_, tokens.rend() - end);
    const int64_t equal = std::mismatch(end, end + most, last).first - end;
    if (equal <= length) continue;
    length = equal;
    found = tokens.last(end - last);
  }
  return found;
}

std::vector<std::vector<int32_t>> PromptLookup::draft(std::span<const DraftRequest> requests) {
  std::vector<std::vector<int32_t>> drafts;
  drafts.reserve(requests.size());
  for (const DraftRequest& asked : requests) {
    const std::span<const int32_t> after = continuation(asked.tokens);
    std::vector<int32_t>& draft = drafts.emplace_back(after.empty() ? 0 : asked.count);
    // `after` runs to the end of the sequence, and so leads up to the matched n-gram again. If more drafts
    // are wanted than it has tokens, the best guess is therefore that it repeats.
    for (size_t i = 0; i < draft.size(); ++i) draft[i] = after[i % after.size()];
  }
  return drafts;
}

}  // namespace infer_dist::engine
