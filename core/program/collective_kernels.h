#pragma once

#include "core/program/backend.h"

namespace infer_dist {

// The kernel of a collective, on any backend: a call of the communicator that the op names.
Kernel bind_collective(const Binding& node, const BindContext& context);

}  // namespace infer_dist
