#pragma once

#include "frontend/server/api_call.h"

// Parses the bodies of the server's POST requests.

namespace infer_dist::frontend {

// Checks and tokenises a completion or chat request, which may have a list of prompts, or throws
// RequestError. `seed_name` seeds a request without a seed, as custom_id does in a job.
std::shared_ptr<ApiCall> read_call(const RequestBody& body, const BodyHeader& header,
                                   std::string_view seed_name, const ModelContext& context,
                                   engine::GeneratorLimits limits);

// Return the response bodies for /tokenize and /detokenize, or throw RequestError.
std::string answer_tokenize(const RequestBody& body, const ModelContext& context,
                            engine::GeneratorLimits limits);
std::string answer_detokenize(const RequestBody& body, const ModelContext& context,
                              engine::GeneratorLimits limits);

}  // namespace infer_dist::frontend
