#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "engine/generator.h"

namespace infer_dist::frontend {

// A fake engine that generates scripted tokens, and checks that its caller follows Generator's contract.
class ScriptedGenerator : public engine::Generator {
 public:
  // In a script: the logits are not finite at this position.
  static constexpr int32_t overflow = -1;
  // The rank that every prompt token gets, if ranks are asked for.
  static constexpr int32_t unlikely_rank = 99;

  engine::GeneratorLimits sizes{.vocabulary_size = 264, .context_length = 64};
  size_t capacity = 4;
  int tokens_per_step = 1;
  // Every sequence begins with these tokens, and goes on with letters drawn from its seed.
  std::vector<int32_t> script;
  // If set, it overrides both the script and the letters, and gives the token at a position that counts the
  // prompt.
  std::function<int32_t(const engine::SequenceRequest&, size_t)> draw;
  // If set, it gives a scored token's log-probability from the tokens before it.
  std::function<float(std::span<const int32_t>, int32_t)> model;
  std::function<void()> before_step;

  std::vector<engine::SequenceRequest> added;
  int steps = 0;
  int cancelled = 0;
  size_t most_running = 0;

  static float logprob_at(size_t position) { return -static_cast<float>(position) / 3; }

  engine::GeneratorLimits limits() const override { return sizes; }
  bool wants_more() const override { return running_.size() < capacity; }
  bool idle() const override { return running_.empty(); }
  void cancel(engine::SequenceId id) override { cancelled += static_cast<int>(running_.erase(id)); }

  void submit(engine::SequenceId id, engine::SequenceRequest request) override {
    EXPECT_FALSE(request.prompt.empty());
    for (const int32_t token : request.prompt) EXPECT_TRUE(token >= 0 && token < sizes.vocabulary_size);
    EXPECT_LE(std::ssize(request.prompt) + request.max_tokens, sizes.context_length);
    EXPECT_TRUE(request.max_tokens > 0 || request.score_from);
    if (request.score_from) {
      EXPECT_TRUE(request.top_logprobs && *request.score_from >= 1);
      EXPECT_LT(*request.score_from, std::ssize(request.prompt));
    }
    EXPECT_LT(std::ssize(request.alternatives), sizes.logit_rows);
    added.push_back(request);
    const std::minstd_rand random(request.sampling.seed % 1000003);
    EXPECT_TRUE(running_.emplace(id, Sequence{std::move(request), random}).second);
    most_running = std::max(most_running, running_.size());
  }

  std::vector<engine::SequenceUpdate> poll() override {
    ++steps;
    if (before_step) before_step();
    std::vector<engine::SequenceUpdate> updates;
    updates.reserve(running_.size());
    for (auto& [id, sequence] : running_) updates.push_back(advance(id, sequence));
    for (const engine::SequenceUpdate& update : updates) {
      if (update.finish) running_.erase(update.id);
    }
    return updates;
  }

 private:
  struct Sequence {
    engine::SequenceRequest request;
    std::minstd_rand random;
    int32_t generated = 0;
  };

  // The alternatives are always "A", "B" and so on, at -0.5, -1.5 and so on.
  engine::ScoredToken scored(const engine::SequenceRequest& request, int32_t token, size_t position) const {
    engine::ScoredToken score{.token = token, .logprob = request.top_logprobs ? logprob_at(position) : 0};
    if (model && position < request.prompt.size())
      score.logprob = model(std::span(request.prompt).first(position), token);
    for (int32_t rank = 0; rank < request.top_logprobs.value_or(0); ++rank) {
      score.top.push_back({'A' + rank, -0.5F - static_cast<float>(rank)});
    }
    return score;
  }

  engine::SequenceUpdate advance(engine::SequenceId id, Sequence& sequence) const {
    const engine::SequenceRequest& request = sequence.request;
    engine::SequenceUpdate update{.id = id};
    if (sequence.generated == 0 && request.score_from) {
      for (size_t at = *request.score_from; at < request.prompt.size(); ++at) {
        update.prompt_scores.push_back(scored(request, request.prompt[at], at));
        update.prompt_scores.back().rank = request.rank_scores ? unlikely_rank : 0;
      }
      for (const int32_t token : request.alternatives)
        update.prompt_scores.push_back(scored(request, token, request.prompt.size() - 1));
    }
    for (int count = 0; count < tokens_per_step && sequence.generated < request.max_tokens; ++count) {
      const size_t index = sequence.generated++;
      const int32_t token = draw                    ? draw(request, request.prompt.size() + index)
                            : index < script.size() ? script[index]
                                                    : static_cast<int32_t>('a' + sequence.random() % 26);
      if (token == overflow) {
        update.finish = engine::FinishReason::non_finite_logits;
        return update;
      }
      update.tokens.push_back(scored(request, token, request.prompt.size() + index));
      if (std::ranges::count(request.stop_token_ids, token) > 0) {
        update.finish = engine::FinishReason::stop_token;
        return update;
      }
    }
    if (sequence.generated == request.max_tokens) update.finish = engine::FinishReason::length;
    return update;
  }

  std::map<engine::SequenceId, Sequence> running_;
};

}  // namespace infer_dist::frontend
