#pragma once

#include <string_view>

#include "core/base/file.h"

namespace infer_dist::weights {

// Verifies a download against the hub's etag. The etag of a large (LFS) file is its SHA-256, and that of any
// other file is its git blob id. An etag of another length is not a hash, and matches anything.
bool matches_etag(const File& file, std::string_view etag);

}  // namespace infer_dist::weights
