#pragma once

#include <optional>
#include <string>

#include "core/program/communicator.h"
#include "kernels/backends/cuda_backend.h"

namespace infer_dist::runtime {

// Collective. Describes what a reproducible job's bits depend on besides its model and requests: the build,
// the C library and the kind of device. Throws a SharedFailure if the ranks differ in these.
std::string agree_on_arithmetic(Communicator& world, const std::optional<kernels::CudaDevice>& gpu,
                                AttentionBackend attention);

}  // namespace infer_dist::runtime
