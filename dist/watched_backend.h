#pragma once

#include "core/program/backend.h"
#include "dist/activity.h"

namespace infer_dist::dist {

// Wraps `backend` so that its launches, copies and waits run in an ActivityScope of `kind`, for the watchdog.
// If `activity` is null, returns `backend` itself.
std::unique_ptr<Backend> watch_backend(std::unique_ptr<Backend> backend, Activity* activity,
                                       ActivityKind kind);

}  // namespace infer_dist::dist
