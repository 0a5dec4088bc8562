#include "frontend/completion/request_bytes.h"

#include "core/ops/logits_processing.h"
#include "text/stop_matcher.h"

namespace infer_dist::frontend {
namespace {

size_t token_filter_bytes(const CompletionRequest& request) {
  size_t bytes = request.allowed_tokens ? request.allowed_tokens->size() * sizeof(uint32_t) : 0;
  if (request.banned_sequences) {
    for (const std::vector<int32_t>& tokens : *request.banned_sequences)
      bytes += sizeof(std::vector<int32_t>) + tokens.size() * sizeof(int32_t);
  }
  return bytes;
}

// The stop token ids and the logit bias, which are copied into each sequence.
size_t token_list_bytes(const CompletionRequest& request) {
  return request.stop_token_ids.size() * sizeof(int32_t) +
         request.logit_bias.size() * sizeof(engine::TokenBias);
}

size_t scoring_bytes(const Scoring& scoring) {
  size_t bytes = scoring.score_count() * sizeof(float);
  for (const ScoringPass& pass : scoring.passes)
    bytes += sizeof pass + (pass.tail.size() + pass.alternatives.size()) * sizeof(int32_t);
  for (const ScoredChoice& choice : scoring.choices) {
    const size_t lists = 1 + choice.paths.size();
    bytes += sizeof choice + choice.text.size() + lists * choice.tokens.size() * sizeof(int32_t);
  }
  return bytes;
}

size_t settings_bytes(const CompletionRequest& request) {
  size_t bytes = token_list_bytes(request) + token_filter_bytes(request);
  if (request.scoring) bytes += scoring_bytes(*request.scoring);
  for (const std::string& stop : request.stop) bytes += sizeof(std::string) + stop.size();
  if (request.chat && request.chat->tool_use) {
    for (const Tool& tool : request.chat->tool_use->tools)
      bytes += sizeof(Tool) + tool.name.size() + tool.parameters.size();
  }
  return bytes;
}

size_t grammar_text_bytes(const CompletionRequest& request) {
  return request.grammar ? request.grammar->size() : 0;
}

}  // namespace

int64_t request_bytes(const RequestLabel& label, const CompletionRequest& request) {
  size_t bytes = label.custom_id.size() + label.metadata.size() + request.prompt_text.size() +
                 request.prompt.size() * sizeof(int32_t) + settings_bytes(request) +
                 grammar_text_bytes(request);
  if (request.chat) bytes += request.chat->echoed_content.size();
  return static_cast<int64_t>(bytes);
}

int64_t running_request_bytes(const CompletionRequest& request) {
  return static_cast<int64_t>(settings_bytes(request)) + text::StopTable::table_bytes(request.stop);
}

int64_t running_sample_bytes(const CompletionRequest& request, bool is_sent) {
  size_t bytes = token_list_bytes(request) + request.logit_bias.size() * sizeof(LogitEdit);
  if (is_sent) bytes += token_filter_bytes(request) + grammar_text_bytes(request);
  return static_cast<int64_t>(bytes) + text::StopTable::matcher_bytes(request.stop);
}

}  // namespace infer_dist::frontend
