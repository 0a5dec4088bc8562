#pragma once

#include <string_view>

#include "core/program/backend.h"
#include "core/program/communicator.h"

namespace infer_dist {

// Runs each collective on a short and a long message, and checks every element. All ranks of `group` call
// this together. `device` is where its buffers lie, or null for the host. A rank that got a wrong element
// throws, but only after its last call, so that no other is left waiting.
void self_test(Communicator& group, std::string_view name, Backend* device = nullptr);

}  // namespace infer_dist
