#include "engine/speculate/model_drafter.h"

#include "core/base/nvtx_range.h"
#include "dist/thread_group.h"
#include "engine/schedule/request_check.h"

namespace infer_dist::engine {

ModelDrafter::ModelDrafter(Executor& executor, int32_t vocabulary_size, ConstraintCompiler* compiler)
    : limits_(executor.limits()),
      verified_vocabulary_(vocabulary_size),
      alone_(std::move(dist::make_thread_group(1).front())),
      engine_(executor, *alone_, compiler) {}

// A quarter of the KV cache is left for the drafts themselves, and for partly filled pages.
int64_t ModelDrafter::capacity_tokens() const { return limits_.cache_tokens() * 3 / 4; }

std::vector<std::vector<int32_t>> ModelDrafter::draft(std::span<const DraftRequest> requests) {
  const NvtxRange range("draft");
  for (size_t index = 0; index < requests.size(); ++index) {
    const DraftRequest& asked = requests[index];
    SequenceRequest request = asked.settings;
    request.prompt.assign(asked.tokens.begin(), asked.tokens.end());
    request.max_tokens = asked.count;
    request.output_from = asked.output_from;
    request.top_logprobs.reset();
    request.score_from.reset();
    // The grammar's masks cover only the target model's vocabulary, so a draft model with a larger one drafts
    // without the grammar.
    if (limits_.vocabulary_size > verified_vocabulary_) request.grammar.reset();
    if (request.allowed_tokens && std::ssize(*request.allowed_tokens) != limits_.mask_words()) {
      TokenMask resized = *request.allowed_tokens;
      resized.resize(limits_.mask_words());
      request.allowed_tokens = std::make_shared<const TokenMask>(std::move(resized));
    }
    // The draft model may have a shorter context or a smaller vocabulary. A sequence that exceeds either gets
    // no drafts.
    if (request_error(request, limits_) == nullptr) engine_.submit(index, std::move(request));
  }
  std::vector<std::vector<int32_t>> drafts(requests.size());
  while (!engine_.idle() || engine_.scheduler().steps_in_flight() > 0) {
    for (const SequenceUpdate& update : engine_.poll()) {
      for (const ScoredToken& drawn : update.tokens) drafts[update.id].push_back(drawn.token);
    }
  }
  return drafts;
}

}  // namespace infer_dist::engine
