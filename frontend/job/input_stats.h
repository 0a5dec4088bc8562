#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "engine/generator.h"
#include "frontend/job/job_counts.h"
#include "frontend/protocol/context.h"
#include "frontend/table/input_options.h"

// Statistics of a job's input, for the `plan` command. The input is parsed exactly as the job would parse it,
// but nothing runs.

namespace infer_dist::frontend {

struct InputStats {
  JobCounts counts;  // has no completion tokens or finish reasons
  int64_t samples = 0;
  int64_t chats = 0;
  int64_t chats_with_special_content = 0;
  int64_t max_output_tokens = 0;
  int64_t longest_prompt = 0;
  // The mean number of tokens that a sample has in the KV cache halfway through its output. A sample that can
  // stop early is assumed to generate at most 1,024 tokens.
  int64_t typical_length = 0;
  std::vector<std::string> remarks;        // the warnings, and the first few errors
  std::vector<std::string> first_prompts;  // of the first few valid requests, each under a heading
};

InputStats collect_input_stats(std::span<const std::filesystem::path> paths, const ModelContext& context,
                               engine::GeneratorLimits limits, InputOptions reading = {});

}  // namespace infer_dist::frontend
