#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace infer_dist::frontend {

// Replaces each folder or pattern among a job's inputs with its files, as docs/tables.md describes. `output`
// is the job's own output, or empty; it is left out, so that the job resumes with the same inputs. Throws
// InputError if a folder or pattern gives no files, or a folder gives several kinds.
std::vector<std::filesystem::path> expand_inputs(std::span<const std::filesystem::path> inputs,
                                                 const std::filesystem::path& output);

}  // namespace infer_dist::frontend
