#pragma once

#include <filesystem>
#include <functional>

#include "core/base/file.h"

namespace infer_dist {

// Lets `fill` write `temporary`, which then takes the place of `path`, durably and in one piece. Unlike
// `write_file_atomically`, which any process may call, repeated kills leave no more than that one file.
void replace_file(const std::filesystem::path& path, const std::filesystem::path& temporary,
                  const std::function<void(const File&)>& fill);

// Throws InputError when that cannot be found out.
bool path_exists(const std::filesystem::path& path);
void remove_if_present(const std::filesystem::path& path);

}  // namespace infer_dist
