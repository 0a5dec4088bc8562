#pragma once

#include <string_view>

#include "core/base/file.h"

namespace infer_dist {

// Whether `file` has the contents that the hub names by `etag`. The etag of a large (LFS) file is its
// SHA-256, and that of any other file its git blob id. An etag of another length is no hash, and accepts any
// contents.
bool matches_etag(const File& file, std::string_view etag);

}  // namespace infer_dist
