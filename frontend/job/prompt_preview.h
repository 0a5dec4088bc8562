#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "frontend/protocol/context.h"

namespace infer_dist::frontend {

// Shows a prompt as the model gets it: its tokens are decoded again, with the special ones. Each line is
// indented and written as a JSON string, so that white space and control characters can be seen. The middle
// of a long prompt is left out. Without a tokenizer it lists the ids.
std::string preview_prompt(std::span<const int32_t> prompt, const ModelContext& context);

}  // namespace infer_dist::frontend
