#include "frontend/protocol/request_bytes.h"

namespace infer_dist {

int64_t request_bytes(const RequestLabel& label, const CompletionRequest& request) {
  size_t bytes = label.custom_id.size() + label.metadata.size() + request.prompt_text.size() +
                 (request.prompt.size() + request.stop_token_ids.size()) * sizeof(int32_t);
  for (const std::string& stop : request.stop) bytes += sizeof(std::string) + stop.size();
  bytes += request.logit_bias.size() * sizeof(TokenBias);
  if (request.allowed_tokens) bytes += request.allowed_tokens->size() * sizeof(uint32_t);
  if (request.banned_sequences) {
    for (const std::vector<int32_t>& tokens : *request.banned_sequences)
      bytes += sizeof(std::vector<int32_t>) + tokens.size() * sizeof(int32_t);
  }
  if (request.grammar) bytes += request.grammar->size();
  if (request.chat) bytes += request.chat->echoed_content.size();
  if (request.chat && request.chat->tool_use) {
    for (const Tool& tool : request.chat->tool_use->tools)
      bytes += sizeof(Tool) + tool.name.size() + tool.parameters.size();
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace infer_dist
