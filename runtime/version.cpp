#include "runtime/version.h"

#include <fmt/core.h>

#include "dist/nccl_group.h"
#include "dist/world.h"
#include "kernels/backends/cuda_backend.h"
#include "weights/formats/hdf5_file.h"

namespace infer_dist::runtime {

std::string program_version() { return INFER_DIST_VERSION; }

std::string describe_versions() {
  return fmt::format("infer_dist {}\nCUDA: {}\nNCCL: {}\nMPI: {}\nHDF5: {}", program_version(),
                     kernels::cuda_version(), dist::nccl_version(), dist::mpi_version(),
                     weights::hdf5_version());
}

}  // namespace infer_dist::runtime
