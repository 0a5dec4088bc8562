#pragma once

#include <optional>
#include <string>

#include "core/program/communicator.h"
#include "kernels/backends/cuda_backend.h"

namespace infer_dist {

// Names what a reproducible job's bits depend on besides its model and requests: the build and the kind of
// device. On all ranks together, and refused if they differ.
std::string agree_on_arithmetic(Communicator& world, const std::optional<CudaDevice>& gpu,
                                AttentionBackend attention);

}  // namespace infer_dist
