#pragma once

#include "core/program/backend.h"
#include "dist/activity.h"

namespace infer_dist {

// `backend`, with its launches and waits marked as `kind`. Without an activity it is `backend` itself.
std::unique_ptr<Backend> watch_backend(std::unique_ptr<Backend> backend, Activity* activity,
                                       ActivityKind kind);

}  // namespace infer_dist
