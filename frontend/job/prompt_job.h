#pragma once

#include <cstdio>
#include <string_view>

#include "engine/generator.h"
#include "frontend/protocol/context.h"

// Runs the single prompt of --prompt, and prints its completion.

namespace infer_dist::frontend {

// Streams the completion of `prompt` to `stream`, followed by a newline. With `chat`, the prompt is sent as a
// user message. Without a tokenizer it must be a JSON list of token ids, and ids are printed. Throws
// InputError if the prompt is invalid.
void run_prompt_job(std::string_view prompt, bool chat, const ModelContext& context,
                    engine::Generator& generator, std::FILE* stream);

}  // namespace infer_dist::frontend
