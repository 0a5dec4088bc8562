#pragma once

#include <filesystem>
#include <functional>

#include "core/base/file.h"

namespace infer_dist {

// Lets `fill` write `temporary`, which then takes the place of `path`, durably and in one piece. Unlike
// `write_file_atomically`, which any process may call, repeated kills leave no more than that one file.
//
// The new file gets the mode and group of `like`, if that exists, so that what a user has made private stays
// private. Its owner can always read and write it.
void replace_file(const std::filesystem::path& path, const std::filesystem::path& temporary,
                  const std::filesystem::path& like, const std::function<void(const File&)>& fill);

// A private file in the folder of `beside`. It has no name, so it never stays behind.
File make_scratch_file(const std::filesystem::path& beside);

// Throws InputError when that cannot be found out.
bool path_exists(const std::filesystem::path& path);
// `path` if it exists, else `other`.
std::filesystem::path existing_or(const std::filesystem::path& path, const std::filesystem::path& other);
void remove_if_present(const std::filesystem::path& path);

}  // namespace infer_dist
