#pragma once

#include "frontend/protocol/request.h"

namespace infer_dist {

// `item_name` is what an error calls one of the list's ids.
std::vector<int32_t> read_token_ids(const nlohmann::json& list, std::string_view item_name,
                                    GeneratorLimits limits);

// A tokenizer can have more tokens than its model has embeddings.
void require_in_vocabulary(std::span<const int32_t> prompt, GeneratorLimits limits);

std::vector<int32_t> encode_prompt(const std::string& text, bool add_special_tokens,
                                   const Tokenizer* tokenizer, GeneratorLimits limits);

// By `truncation_side`: whether truncation drops the end of a text instead of its beginning.
bool truncates_from_right(const nlohmann::json& body);

// Rather than one prompt of token ids.
bool is_list_of_prompts(const nlohmann::json& prompt);

// By the url, else by whether it has messages.
bool is_chat(const RequestBody& body);

// Fills in the prompt, truncated if that was asked for, and `max_tokens`, cut to the room that it leaves.
void read_prompt(const RequestBody& body, const ModelContext& context, GeneratorLimits limits,
                 CompletionRequest& request);

}  // namespace infer_dist
