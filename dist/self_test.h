#pragma once

#include <string_view>

#include "core/program/backend.h"
#include "core/program/communicator.h"

namespace infer_dist::dist {

// Checks a communicator before it is trusted: runs all-reduce, all-gather and broadcast on a short and a long
// message, and compares every element. All ranks of `group` must call this. `device` holds the buffers, or is
// null for host memory. A rank that got a wrong element throws only after the last collective, so that no
// other rank is left waiting.
void self_test(Communicator& group, std::string_view name, Backend* device = nullptr);

}  // namespace infer_dist::dist
