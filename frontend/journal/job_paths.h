#pragma once

#include <filesystem>

#include "frontend/job/job_input.h"

namespace infer_dist::frontend {

// The paths of a job's output and its side files. docs/journal.md describes each file.
struct JobPaths {
  // Throws InputError if any of the paths is unusable, or is also an input.
  JobPaths(const std::filesystem::path& given_output, const JobInput& input);

  std::filesystem::path name;    // the output as the user gave it; its extension selects the compression
  std::filesystem::path output;  // `name` with symbolic links resolved
  std::filesystem::path journal;
  std::filesystem::path sorted;  // the temporary file for writing the output or a new journal
  std::filesystem::path record;
  std::filesystem::path samples;
  std::filesystem::path lease;
  std::filesystem::path crashes;
};

}  // namespace infer_dist::frontend
