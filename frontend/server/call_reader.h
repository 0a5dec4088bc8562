#pragma once

#include "frontend/server/api_call.h"

namespace infer_dist {

// Checks and tokenises the body of a request for completions, or throws RequestError. It may have a list of
// prompts. `seed_name` takes the place of a line's custom_id.
std::shared_ptr<ApiCall> read_call(const RequestBody& body, const BodyHeader& header,
                                   std::string_view seed_name, const ModelContext& context,
                                   GeneratorLimits limits);

// The bodies of the responses to /tokenize and /detokenize. They throw RequestError too.
std::string answer_tokenize(const RequestBody& body, const ModelContext& context, GeneratorLimits limits);
std::string answer_detokenize(const RequestBody& body, const ModelContext& context, GeneratorLimits limits);

}  // namespace infer_dist
