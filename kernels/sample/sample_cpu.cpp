#include "kernels/sample/sample_cpu.h"

#include <cmath>
#include <limits>

#include "kernels/sample/keyed_random.h"

namespace infer_dist {
namespace {

// One row of finite logits.
class RowSampler {
 public:
  RowSampler(std::span<const float> logits, float largest, const InstructionSet& instructions)
      : logits_(logits), largest_(largest), instructions_(&instructions) {}

  // `scratch` has room for the row.
  int32_t draw(const SamplingParams& params, int32_t position, float* scratch) const {
    auto winner = static_cast<int32_t>(std::ranges::find(logits_, largest_) - logits_.begin());
    if (params.temperature == 0) return winner;

    const float lowest = lowest_kept(params, scratch);
    const float lowest_score = std::log(params.min_p);
    const uint64_t key = draw_key(params.seed, position);
    float best = gumbel_noise(key, winner);
    for (int32_t token = 0; token < std::ssize(logits_); ++token) {
      if (logits_[token] < lowest) continue;
      const float score = (logits_[token] - largest_) / params.temperature;
      if (score < lowest_score || score + largest_gumbel_noise < best) continue;
      const float noisy = score + gumbel_noise(key, token);
      if (noisy > best || (noisy == best && token < winner)) {
        best = noisy;
        winner = token;
      }
    }
    return winner;
  }

  // Fills in the log-probability of the chosen token, and the `count` most likely tokens.
  void score(RowResult& result, int32_t count) const {
    const double log_total =
        std::log(instructions_->softmax_total(logits_.data(), std::ssize(logits_), largest_, 1));
    const auto logprob = [&](int32_t token) {
      return static_cast<float>(double{logits_[token]} - largest_ - log_total);
    };
    result.chosen.logprob = logprob(result.chosen.token);

    const std::span top(result.top, std::min<size_t>(std::min(count, max_top_logprobs), logits_.size()));
    if (top.empty()) return;
    for (size_t token = 0; token < logits_.size(); ++token) {
      if (token >= top.size() && logits_[token] <= logits_[top.back().token]) continue;
      size_t place = std::min(token, top.size() - 1);
      for (; place > 0 && logits_[top[place - 1].token] < logits_[token]; --place)
        top[place] = top[place - 1];
      top[place].token = static_cast<int32_t>(token);
    }
    for (TokenLogprob& entry : top) entry.logprob = logprob(entry.token);
  }

 private:
  // The lowest logit that top-k and top-p keep.
  float lowest_kept(const SamplingParams& params, float* scratch) const {
    float lowest = std::numeric_limits<float>::lowest();
    std::span<const float> kept = logits_;
    if (params.top_k > 0 && params.top_k < std::ssize(logits_)) {
      lowest = kth_largest(params.top_k, scratch);
      if (params.top_p >= 1) return lowest;
      kept = {scratch, std::ranges::copy_if(logits_, scratch, [&](float x) { return x >= lowest; }).out};
    }
    return params.top_p < 1 ? lowest_of_nucleus(kept, params, scratch) : lowest;
  }

  float kth_largest(int32_t k, float* scratch) const {
    // Whenever the candidates reach twice k, the lower half goes, and with it all later logits as low.
    float* end = scratch;
    float bound = -std::numeric_limits<float>::infinity();
    const auto cut = [&] {
      std::nth_element(scratch, scratch + k - 1, end, std::greater<>());
      end = scratch + k;
      bound = scratch[k - 1];
    };
    for (const float logit : logits_) {
      if (logit <= bound) continue;
      *end++ = logit;
      if (end - scratch == 2 * int64_t{k}) cut();
    }
    cut();
    return bound;
  }

  // `kept` may lie in `scratch`.
  float lowest_of_nucleus(std::span<const float> kept, const SamplingParams& params, float* scratch) const {
    const double total =
        instructions_->softmax_total(kept.data(), std::ssize(kept), largest_, params.temperature);
    // All the tokens that score lower than this have, together, less than the mass to be dropped.
    const auto negligible =
        static_cast<float>(std::log((1 - params.top_p) * total / (2. * std::ssize(kept))));
    float* end = scratch;
    for (const float logit : kept) {
      if ((logit - largest_) / params.temperature >= negligible) *end++ = logit;
    }

    // Halves the candidates until one is left: the last, in falling order, with some mass still to fill.
    double to_fill = params.top_p * total;
    float* begin = scratch;
    while (end - begin > 1) {
      float* middle = begin + (end - begin) / 2;
      std::nth_element(begin, middle, end, std::greater<>());
      const double upper = instructions_->softmax_total(begin, middle - begin, largest_, params.temperature);
      if (upper < to_fill) {
        to_fill -= upper;
        begin = middle;
      } else {
        end = middle;
      }
    }
    return *begin;
  }

  std::span<const float> logits_;
  float largest_;
  const InstructionSet* instructions_;
};

}  // namespace

int64_t cpu_sample_workspace(const op::Sample& op, const CpuContext& cpu) {
  return int64_t{op.vocabulary} * cpu.pool->threads() * int64_t{sizeof(float)};
}

Kernel bind_cpu(const op::Sample& op, const Binding& binding, const CpuContext& cpu) {
  return [=, logits = binding.inputs[0], positions = binding.inputs[1].as<int32_t>(),
          slots = binding.inputs[2].as<Slot>(), results = binding.outputs[0].as<RowResult>(),
          scratch = static_cast<float*>(binding.workspace)](const Launch& launch) {
    cpu.pool->run(launch.step.counts->sampled_rows, [&](int64_t index, int thread) {
      const StepRow& row = launch.step.rows[index];
      const std::span<const float> values(row_of(logits, index), op.vocabulary);
      const float largest = cpu.instructions->largest(values.data(), op.vocabulary);
      RowResult& result = results[index];
      result = {.chosen = {RowResult::non_finite}};
      if (!std::isnan(largest)) {
        const RowSampler sampler(values, largest, *cpu.instructions);
        result.chosen.token = row.scored_token >= 0 ? row.scored_token
                                                    : sampler.draw(row.sampling, positions[row.token_index],
                                                                   scratch + int64_t{thread} * op.vocabulary);
        if (row.top_logprobs >= 0) sampler.score(result, row.top_logprobs);
      }
      if (row.scored_token < 0) slots[row.slot].token = std::max(result.chosen.token, 0);
    });
  };
}

}  // namespace infer_dist
