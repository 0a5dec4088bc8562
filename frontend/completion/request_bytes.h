#pragma once

#include "frontend/protocol/request_line.h"

// Estimates of the host memory that requests take, used to bound queues and to admit requests to the engine.
// They count only the variable-size parts.

namespace infer_dist::frontend {

// The memory of a queued request and its label.
int64_t request_bytes(const RequestLabel& label, const CompletionRequest& request);

// The memory of a running request's settings, including its stop string table. It excludes the grammar, which
// many requests may share, and the prompt, which the engine accounts for in tokens.
int64_t running_request_bytes(const CompletionRequest& request);

// The memory that each running sample adds. A sample that `is_sent` to another rank carries its own copy of
// the token filter and the grammar, which samples otherwise share.
int64_t running_sample_bytes(const CompletionRequest& request, bool is_sent);

}  // namespace infer_dist::frontend
