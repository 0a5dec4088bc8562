#pragma once

#include "frontend/protocol/request_line.h"

// Estimates of memory, by which queues and the engine admit requests. They leave out the fixed sizes of
// objects.

namespace infer_dist {

// What a request and its label take while they wait.
int64_t request_bytes(const RequestLabel& label, const CompletionRequest& request);

// What a request's settings take while it runs, with the table of its stop strings. Its grammar is not
// included, since many requests may share that, and nor is its prompt, which the engine counts in tokens.
int64_t running_request_bytes(const CompletionRequest& request);

// What each running sample adds to that. One that `is_sent` to another rank has its own copy of what the
// samples otherwise share.
int64_t running_sample_bytes(const CompletionRequest& request, bool is_sent);

}  // namespace infer_dist
