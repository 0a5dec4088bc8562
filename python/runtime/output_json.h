#pragma once

#include <string>

#include "frontend/completion/completion.h"

namespace infer_dist::python {

// A finished request as the JSON object that infer_dist/outputs.py reads. Unlike OpenAI's body, it names
// tokens by id, and leaves a chat's text as the model wrote it. A request that scores does give OpenAI's
// body.
std::string output_json(const frontend::Completion& completion);

}  // namespace infer_dist::python
