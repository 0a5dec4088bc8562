#include "frontend/score/scorer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/protocol/json_text.h"

namespace infer_dist::frontend {
namespace {

double log_sum_exp(const std::vector<double>& values) {
  const double largest = std::ranges::max(values);
  double sum = 0;
  for (const double value : values) sum += std::exp(value - largest);
  return largest + std::log(sum);
}

}  // namespace

engine::SequenceRequest Scorer::start_pass(const CompletionRequest& request) {
  const Scoring& scoring = request.scoring.value();
  const bool follows_prompt = request.scores_choices() && !next_scores_.empty();
  const ScoringPass& pass = scoring.passes[next_scores_.size()];
  scores_.resize(scoring.score_count());
  next_scores_.push_back(pass.first_score);

  const auto prompt = request.prompt.begin();
  engine::SequenceRequest sequence{
      .prompt = {prompt, prompt + pass.head},
      .top_logprobs = 0,
      .score_from = static_cast<int32_t>(pass.length()) - pass.scored,
      .alternatives = pass.alternatives,
      .shared_tokens = follows_prompt ? static_cast<int32_t>(pass.window.size()) : 0};
  sequence.prompt.insert(sequence.prompt.end(), prompt + pass.window.begin, prompt + pass.window.end);
  sequence.prompt.insert(sequence.prompt.end(), pass.tail.begin(), pass.tail.end());
  return sequence;
}

void Scorer::add_scores(int32_t pass, std::span<const engine::ScoredToken> scores) {
  // A difference of two finite logits can still overflow, and JSON has no infinity.
  for (const engine::ScoredToken& score : scores)
    scores_.at(next_scores_[pass]++) = std::isfinite(score.logprob) ? score.logprob : -9999.0F;
}

std::vector<double> Scorer::choice_logprobs(const Scoring& scoring) const {
  std::vector<double> logprobs;
  for (const ScoredChoice& choice : scoring.choices) {
    std::vector<double> sums;
    for (const std::vector<int32_t>& path : choice.paths) {
      double& sum = sums.emplace_back();
      for (const int32_t index : path) sum += scores_[index];
    }
    logprobs.push_back(log_sum_exp(sums));
  }
  return logprobs;
}

const ScoredChoice& Scorer::likeliest(const Scoring& scoring) const {
  const std::vector<double> logprobs = choice_logprobs(scoring);
  return scoring.choices[std::ranges::max_element(logprobs) - logprobs.begin()];
}

void Scorer::append_members(std::string& json, const Scoring& scoring) const {
  if (scoring.choices.empty()) {
    // The sum of a long text needs a double's digits. The point keeps a whole number a float for readers.
    const double sum = std::accumulate(scores_.begin(), scores_.end(), 0.0);
    json += fmt::format(R"(,"logprob":{:#},"scored_tokens":{})", sum, scores_.size());
    if (scoring.window > 0) json += fmt::format(R"(,"window":{})", scoring.window);
    return;
  }
  const std::vector<double> logprobs = choice_logprobs(scoring);
  const double total = log_sum_exp(logprobs);
  json += R"(,"scores":)";
  append_json_list(json, logprobs.size(), [&](size_t index) {
    const ScoredChoice& choice = scoring.choices[index];
    json += R"({"text":)";
    append_json_string(json, choice.text);
    json += R"(,"logprob":)";
    append_json_float(json, static_cast<float>(logprobs[index]));
    json += fmt::format(R"(,"tokens":{},"probability":)",
                        choice.tokens.size() + (scoring.scores_endings ? 1 : 0));
    append_json_float(json, static_cast<float>(std::exp(logprobs[index] - total)));
    json += '}';
  });
}

}  // namespace infer_dist::frontend
