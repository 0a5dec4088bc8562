#pragma once

#include <filesystem>

#include "frontend/job/job_input.h"

namespace infer_dist::frontend {

// The paths of a job's output and its side files. docs/journal.md describes each file.
struct JobPaths {
  // The paths of a job that writes no table.
  explicit JobPaths(const std::filesystem::path& given_output);
  // Throws InputError if any of the paths is unusable, or is also an input.
  JobPaths(const std::filesystem::path& given_output, const JobInput& input);

  // Turns these into the paths of a job that writes a table.
  void place_results_beside_table();

  // The name whose extension selects the compression of `output`.
  const std::filesystem::path& output_name() const { return table.empty() ? name : output; }
  // The table if there is one, and else `output`: the file that the user knows.
  const std::filesystem::path& visible() const;

  std::filesystem::path name;  // as the user gave it with -o
  // The result lines. That is `name` with symbolic links resolved, unless the job writes a table there. Then
  // the results are kept beside the table, which is made from them and the input.
  std::filesystem::path output;
  std::filesystem::path table;  // empty unless the job has --template
  std::filesystem::path journal;
  std::filesystem::path sorted;  // the temporary file for writing the output or a new journal
  std::filesystem::path record;
  std::filesystem::path samples;
  std::filesystem::path lease;
  std::filesystem::path crashes;
};

}  // namespace infer_dist::frontend
