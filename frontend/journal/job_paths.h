#pragma once

#include <filesystem>

#include "frontend/job/job_input.h"

namespace infer_dist {

// A job's output, and the files beside it. docs/journal.md describes them.
struct JobPaths {
  // Throws InputError if one of them cannot be used, or is one of the inputs.
  JobPaths(const std::filesystem::path& given_output, const JobInput& input);

  std::filesystem::path name;    // of the output as the user gave it, whose ending chooses the compression
  std::filesystem::path output;  // where that name leads, if it is a symbolic link
  std::filesystem::path journal;
  std::filesystem::path sorted;  // the output or the journal, while it is being written anew
  std::filesystem::path record;
  std::filesystem::path samples;
  std::filesystem::path lease;
  std::filesystem::path crashes;
};

}  // namespace infer_dist
