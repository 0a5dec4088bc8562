#pragma once

#include <span>
#include <string>

namespace infer_dist::launcher {

// Joins `words` with spaces, and quotes them where a POSIX shell would otherwise change them.
std::string shell_command(std::span<const std::string> words);

}  // namespace infer_dist::launcher
