#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "kernels/cpu/instruction_set.h"
#include "kernels/sample/argmax_key.h"
#include "kernels/sample/whole_row.h"

namespace infer_dist::kernels {

// The CPU's `Row` (see whole_row.h), which one thread works on. drop_below compacts the surviving logits into
// scratch memory, so later passes are short.
class CpuLogitRow {
 public:
  static constexpr int64_t scratch_bytes_per_token = sizeof(float) + sizeof(int32_t);

  CpuLogitRow(std::span<const float> logits, int32_t first_token, std::byte* scratch,
              const InstructionSet& instructions)
      : logits_(logits),
        first_token_(first_token),
        kept_(logits),
        packed_logits_(reinterpret_cast<float*>(scratch)),
        packed_tokens_(reinterpret_cast<int32_t*>(packed_logits_ + logits.size())),
        instructions_(instructions) {}

  static bool is_leader() { return true; }
  int32_t size() const { return static_cast<int32_t>(logits_.size()); }
  bool holds(int32_t token) const { return token >= first_token_ && token - first_token_ < size(); }
  float logit(int32_t token) const { return logits_[token - first_token_]; }

  TokenLogit likeliest() const {
    if (logits_.empty()) return {-1, -INFINITY};
    const float largest = instructions_.largest(logits_.data(), size());
    if (std::isnan(largest)) return {-1, NAN};
    return {token_at(std::ranges::find(logits_, largest) - logits_.begin()), largest};
  }

  template <typename Visit>
  void list(int32_t count, const Visit& visit) const {
    if (count <= 0) return;
    std::array<TokenLogit, most_listed_tokens> top{};
    for (int32_t index = 0; index < size(); ++index) {
      if (index >= count && logits_[index] <= top[count - 1].logit) continue;
      int32_t place = std::min(index, count - 1);
      for (; place > 0 && top[place - 1].logit < logits_[index]; --place) top[place] = top[place - 1];
      top[place] = {token_at(index), logits_[index]};
    }
    for (int32_t place = 0; place < count; ++place) visit(place, top[place]);
  }

  float kth_largest(int32_t k) {
    // Whenever 2k candidates have gathered, keep the best k. Later logits must beat the k-th of those.
    float* end = packed_logits_;
    float bound = -INFINITY;
    const auto cut = [&] {
      std::nth_element(packed_logits_, packed_logits_ + k - 1, end, std::greater<>());
      end = packed_logits_ + k;
      bound = packed_logits_[k - 1];
    };
    for (const float value : logits_) {
      if (value <= bound) continue;
      *end++ = value;
      if (end - packed_logits_ == 2 * int64_t{k}) cut();
    }
    cut();
    return bound;
  }

  int32_t count_from(float least) const {
    return static_cast<int32_t>(std::ranges::count_if(logits_, [&](float value) { return value >= least; }));
  }

  void drop_below(float least) {
    if (least == -INFINITY) return;
    size_t count = 0;
    for (int64_t index = 0; index < std::ssize(kept_); ++index) {
      const float value = kept_[index];
      packed_tokens_[count] = token_at(index);
      packed_logits_[count] = value;
      count += value >= least ? 1 : 0;
    }
    kept_ = {packed_logits_, count};
  }

  float mass(float largest, float temperature) const {
    return static_cast<float>(
        instructions_.softmax_total(kept_.data(), std::ssize(kept_), largest, temperature));
  }

  TokenLogit winner(const Draw& draw) const {
    float best = least_gumbel_noise;
    int64_t best_index = 0;
    for (int64_t index = 0; index < std::ssize(kept_); ++index) {
      const float scaled = draw.scaled(kept_[index]);
      if (scaled < draw.least_scaled || scaled + largest_gumbel_noise < best) continue;
      // A cheap upper bound on the noise lets nearly all tokens skip its two logarithms. The noise is below
      // -ln(u), and the uniform u is at least 2^-(zeros + 1). 0.7 is ln 2, rounded up.
      const int zeros = std::countl_zero(noise_bits(draw.key, token_at(index)));
      if (scaled + 0.7F * static_cast<float>(zeros + 1) < best) continue;
      if (const float score = scaled + gumbel_noise(draw.key, token_at(index)); score > best) {
        best = score;
        best_index = index;
      }
    }
    return {token_at(best_index), kept_[best_index]};
  }

  template <typename Function>
  static ArgmaxKey max_key(int32_t count, const Function& function) {
    ArgmaxKey best = 0;
    for (int32_t index = 0; index < count; ++index) best = std::max(best, function(index));
    return best;
  }

 private:
  // The token id for an index into `kept_`.
  int32_t token_at(int64_t index) const {
    return kept_.data() == packed_logits_ ? packed_tokens_[index]
                                          : first_token_ + static_cast<int32_t>(index);
  }

  std::span<const float> logits_;
  int32_t first_token_;
  std::span<const float> kept_;
  float* packed_logits_;
  int32_t* packed_tokens_;
  const InstructionSet& instructions_;
};

}  // namespace infer_dist::kernels
