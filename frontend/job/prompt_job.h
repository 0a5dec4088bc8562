#pragma once

#include <cstdio>
#include <string_view>

#include "engine/generator.h"
#include "frontend/protocol/context.h"

namespace infer_dist {

// Writes the completion of `prompt` to `stream` as it grows, and then a newline. Without a tokenizer the
// prompt is a JSON list of token ids, and ids are written. A prompt that cannot be run is an InputError.
// With `chat`, it is a user's message.
void run_prompt_job(std::string_view prompt, bool chat, const ModelContext& context, Generator& generator,
                    std::FILE* stream);

}  // namespace infer_dist
