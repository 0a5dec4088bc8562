#pragma once

#include "frontend/protocol/request_line.h"

namespace infer_dist {

// About the memory that the two take, beyond their fixed size.
int64_t request_bytes(const RequestLabel& label, const CompletionRequest& request);

}  // namespace infer_dist
