#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/generator.h"
#include "frontend/completion/completion.h"
#include "frontend/protocol/context.h"

// The first rank's part in one call of `LLM.generate`, `chat` or a scoring method.

namespace infer_dist::python {

struct BatchSettings {
  // The requests of earlier calls. Ids go on from there, and since default seeds come from ids, each call
  // draws fresh samples.
  int64_t earlier_requests = 0;
  bool shows_progress = false;
  int threads = 1;
  std::function<bool()> interrupted;  // any thread may call it
};

// Checks and tokenises request lines on several threads. A wrong one is an InputError, so that nothing has
// been generated in vain. Returns nothing if it is interrupted.
std::optional<std::vector<frontend::Completion>> read_batch(std::span<const std::string> requests,
                                                            const frontend::ModelContext& context,
                                                            engine::GeneratorLimits limits,
                                                            const BatchSettings& settings);

// Runs the requests, and returns the `output_json` of each. Another thread formats them meanwhile. Returns
// nothing if it is interrupted. Either way, the generator is idle afterwards.
std::optional<std::vector<std::string>> run_batch(std::vector<frontend::Completion> completions,
                                                  engine::Generator& generator,
                                                  const BatchSettings& settings);

}  // namespace infer_dist::python
