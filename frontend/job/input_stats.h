#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "engine/generator.h"
#include "frontend/job/job_counts.h"
#include "frontend/protocol/context.h"

namespace infer_dist {

// What a job's input holds, read exactly as the job would read it.
struct InputStats {
  JobCounts counts;  // without completion tokens and finish reasons
  int64_t samples = 0;
  int64_t chats = 0;
  int64_t chats_with_special_content = 0;
  int64_t max_output_tokens = 0;
  int64_t longest_prompt = 0;
  // Tokens that a sample has in the cache halfway through. One that may stop is not expected to run very
  // long.
  int64_t typical_length = 0;
  std::vector<std::string> remarks;  // the warnings, and the first few errors
};

InputStats collect_input_stats(std::span<const std::filesystem::path> paths, const ModelContext& context,
                               GeneratorLimits limits);

}  // namespace infer_dist
