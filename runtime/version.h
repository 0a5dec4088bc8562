#pragma once

#include <string>

namespace infer_dist::runtime {

// Such as "0.1.0".
std::string program_version();

// What --version prints: a line for the program, and one for each of the large libraries.
std::string describe_versions();

}  // namespace infer_dist::runtime
