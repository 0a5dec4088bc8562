#include "frontend/score/choice_plan.h"

#include <algorithm>
#include <utility>

#include "core/base/format.h"
#include "frontend/protocol/request_error.h"
#include "frontend/protocol/request_prompt.h"
#include "frontend/score/choice_tree.h"
#include "frontend/score/continuation.h"

namespace infer_dist::frontend {
namespace {

bool begins_with(std::span<const int32_t> tokens, std::span<const int32_t> beginning) {
  return std::ranges::mismatch(beginning, tokens).in1 == beginning.end();
}

class ChoicePlanner {
 public:
  ChoicePlanner(const ModelContext& context, engine::GeneratorLimits limits, CompletionRequest& request)
      : context_(context),
        limits_(limits),
        prompt_(request.prompt),
        scoring_(*request.scoring),
        encoder_(*context.tokenizer, prompt_, request.chat ? request.chat->markup : nullptr),
        fork_(std::ssize(prompt_)) {}

  void plan() {
    for (const ScoredChoice& choice : scoring_.choices) plain_.push_back(encode(choice, ""));
    scoring_.scores_endings = one_begins_another();
    const std::vector<std::vector<Continuation>> variants = find_variants();
    if (fork_ == 0) {
      throw RequestError(
          error_codes::invalid_request,
          "a choice merges with the prompt's first token, which a model cannot score; make the "
          "prompt longer, or begin the choices with a space");
    }
    ChoiceTree tree;
    for (const std::vector<Continuation>& of_choice : variants) {
      for (const Continuation& variant : of_choice) tree.add(after_fork(variant));
    }
    scoring_.passes = tree.plan(fork_, limits_.logit_rows);
    for (size_t index = 0; index < variants.size(); ++index) {
      ScoredChoice& choice = scoring_.choices[index];
      choice.tokens = after_fork(plain_[index]);
      for (const Continuation& variant : variants[index])
        choice.paths.push_back(tree.scores_of(after_fork(variant)));
    }
    prompt_.resize(fork_);
  }

 private:
  Continuation encode(const ScoredChoice& choice, std::string_view ending) {
    Continuation continuation;
    try {
      continuation = encoder_.encode(std::string(choice.text).append(ending));
      if (continuation.tokens.empty()) throw InputError("it has no tokens");
    } catch (const Error& error) {
      throw RequestError(error_codes::invalid_request, "cannot score the choice {}: {}", quote(choice.text),
                         error.what());
    }
    require_in_vocabulary(continuation.tokens, limits_);
    require_room(choice, continuation);
    fork_ = std::min(fork_, continuation.kept);
    return continuation;
  }

  void require_room(const ScoredChoice& choice, const Continuation& continuation) const {
    const int64_t length = continuation.kept + std::ssize(continuation.tokens);
    if (length <= limits_.context_length) return;
    throw RequestError(error_codes::context_length_exceeded,
                       "the prompt and the choice {} have {} tokens, and the context holds {}; see "
                       "truncate_prompt_tokens and --max-model-len",
                       quote(choice.text), length, limits_.context_length);
  }

  std::vector<int32_t> after_fork(const Continuation& continuation) const {
    std::vector<int32_t> tokens(prompt_.begin() + fork_, prompt_.begin() + continuation.kept);
    tokens.insert(tokens.end(), continuation.tokens.begin(), continuation.tokens.end());
    return tokens;
  }

  // Tokens decide, not texts. If "10" is one token, the token "1" excludes it and has no advantage.
  bool one_begins_another() const {
    std::vector<std::vector<int32_t>> sorted(plain_.size());
    std::ranges::transform(plain_, sorted.begin(),
                           [this](const Continuation& each) { return after_fork(each); });
    std::ranges::sort(sorted);
    return std::ranges::adjacent_find(sorted, [](const auto& first, const auto& next) {
             return first != next && begins_with(next, first);
           }) != sorted.end();
  }

  // The token sequences that count as each choice. They exclude each other, so their probabilities add up.
  std::vector<std::vector<Continuation>> find_variants() {
    // A line break is no ending if a choice goes on after one.
    const bool single_lines = std::ranges::none_of(scoring_.choices, [](const ScoredChoice& choice) {
      return choice.text.find('\n') != std::string::npos;
    });
    std::vector<std::vector<Continuation>> variants;
    variants.reserve(plain_.size());
    for (size_t index = 0; index < plain_.size(); ++index) {
      variants.push_back(scoring_.scores_endings ? with_endings(index, single_lines)
                                                 : std::vector{plain_[index]});
    }
    return variants;
  }

  // A chat model ends its answer with a stop token, and a base model mostly with the line.
  std::vector<Continuation> with_endings(size_t index, bool ends_with_line) {
    const ScoredChoice& choice = scoring_.choices[index];
    std::vector<Continuation> ended;
    for (const int32_t token : context_.end_of_sequence_ids) {
      if (token >= limits_.vocabulary_size) continue;
      ended.emplace_back(plain_[index]).tokens.push_back(token);
      require_room(choice, ended.back());
    }
    if (ends_with_line) {
      // Tokenised with the choice, since many vocabularies have tokens such as ".\n" and "\n\n".
      ended.push_back(encode(choice, "\n"));
      Continuation paragraph = encode(choice, "\n\n");
      if (!begins_with(after_fork(paragraph), after_fork(ended.back())))
        ended.push_back(std::move(paragraph));
    }
    if (ended.empty()) {
      throw RequestError(error_codes::unsupported_request,
                         "one choice begins another, and the model has no end-of-sequence token to tell them "
                         "apart; end each choice with a mark of your own");
    }
    return ended;
  }

  const ModelContext& context_;
  engine::GeneratorLimits limits_;
  std::vector<int32_t>& prompt_;
  Scoring& scoring_;
  ContinuationEncoder encoder_;
  std::vector<Continuation> plain_;  // by choice, without an ending
  // How many of the prompt's tokens no choice changes. All choices are scored from there, so that all pay
  // alike for the rest of the prompt.
  int64_t fork_;
};

}  // namespace

void plan_choices(const ModelContext& context, engine::GeneratorLimits limits, CompletionRequest& request) {
  ChoicePlanner(context, limits, request).plan();
}

}  // namespace infer_dist::frontend
