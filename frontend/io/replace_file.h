#pragma once

#include <filesystem>
#include <functional>

#include "core/base/file.h"

// File system helpers for a job's files: atomic replacement that keeps permissions, and scratch files.

namespace infer_dist::frontend {

// Calls `fill` to write `temporary`, syncs it, and renames it to `path`. The caller names the temporary file,
// so repeated kills leave at most one behind, unlike with `write_file_atomically`.
//
// The new file gets the mode and group of `like`, if that exists, so that what a user has made private stays
// private. Its owner can always read and write it.
void replace_file(const std::filesystem::path& path, const std::filesystem::path& temporary,
                  const std::filesystem::path& like, const std::function<void(const File&)>& fill);

// Creates a private file in the same folder as `beside`. It is unlinked at once, so it never stays behind.
File make_scratch_file(const std::filesystem::path& beside);

// Throws InputError if the path cannot be checked, for example for lack of permission.
bool path_exists(const std::filesystem::path& path);
// `path` if it exists, else `other`.
std::filesystem::path existing_or(const std::filesystem::path& path, const std::filesystem::path& other);
void remove_if_present(const std::filesystem::path& path);

}  // namespace infer_dist::frontend
