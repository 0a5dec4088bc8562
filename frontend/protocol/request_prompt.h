#pragma once

#include "frontend/protocol/request.h"

// Reads, tokenises and truncates a request's prompt, and fits `max_tokens` into the context.

namespace infer_dist::frontend {

// Reads a JSON list of token ids, and checks their range. Errors call a bad item `item_name`.
std::vector<int32_t> read_token_ids(const nlohmann::json& list, std::string_view item_name,
                                    engine::GeneratorLimits limits);

// Throws for an id that the model has no embedding for. A tokenizer can have more tokens than its model.
void require_in_vocabulary(std::span<const int32_t> prompt, engine::GeneratorLimits limits);

std::vector<int32_t> encode_prompt(const std::string& text, bool add_special_tokens,
                                   const text::Tokenizer* tokenizer, engine::GeneratorLimits limits);

// Reads `truncation_side`. True if truncation drops the end of the text rather than its beginning.
bool truncates_from_right(const nlohmann::json& body);

// True for a list of strings or of lists, as opposed to a single prompt given as a list of token ids.
bool is_list_of_prompts(const nlohmann::json& prompt);

// Decides by the URL if there is one, else by whether the body has `messages`.
bool is_chat(const RequestBody& body);

// Fills in the prompt, truncated if the request asks for that, and `max_tokens`, clamped to the room that is
// left.
void read_prompt(const RequestBody& body, const ModelContext& context, engine::GeneratorLimits limits,
                 CompletionRequest& request);

}  // namespace infer_dist::frontend
