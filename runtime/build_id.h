#pragma once

#include <string>

namespace infer_dist::runtime {

// A hash of the running program's code, which tells builds of one version apart.
std::string build_id();

}  // namespace infer_dist::runtime
