#include "runtime/placement/device.h"

#include <cstdlib>

#include "dist/agreement.h"
#include "dist/self_test.h"
#include "dist/watched_backend.h"
#include "kernels/backends/cpu_backend.h"
#include "runtime/log.h"

namespace infer_dist::runtime {
namespace {

// The folder in which GEMM autotuning caches its timings. An empty path means tuning without a cache. Returns
// nullopt, which turns tuning off, if ranks share the GPU: they would disturb each other's timings.
std::optional<std::filesystem::path> gemm_tuning_folder(const Placement& placement) {
  if (placement.ranks_on_gpu > 1) return std::nullopt;
  for (const auto& [variable, below] :
       {std::pair("INFER_DIST_CACHE", ""), {"XDG_CACHE_HOME", "infer_dist"}, {"HOME", ".cache/infer_dist"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::filesystem::path(value) / below;
  }
  return std::filesystem::path();
}

}  // namespace

RankDevice::RankDevice(Communicator& world, const Placement& placement, const KernelOptions& options) {
  dist::run_together(world, [&] {
    if (placement.gpu) {
      placement.gpu_started.get();
      std::unique_ptr<kernels::CudaBackend> own =
          kernels::make_cuda_backend(placement.gpu->ordinal, options, gemm_tuning_folder(placement));
      cuda = own.get();
      backend = std::move(own);
      if (placement.any_gpu_shared) dist::let_nccl_share_gpus(world.rank(), placement.single_host);
    } else {
      backend = kernels::make_cpu_backend(placement.threads, options);
    }
    backend = dist::watch_backend(std::move(backend), dist::activity_of(world),
                                  placement.gpu ? dist::ActivityKind::device : dist::ActivityKind::kernel);
  });
}

std::unique_ptr<dist::NcclGroup> RankDevice::join_with_nccl(Communicator& world, Communicator& group) const {
  if (cuda == nullptr || group.size() == 1) return nullptr;
  std::unique_ptr<dist::NcclGroup> nccl;
  // So far only the ranks of `group` know of a failure. The whole world has to agree on it.
  std::exception_ptr failure;
  try {
    nccl = dist::make_nccl_group(group, cuda->stream());
  } catch (const dist::SharedFailure&) {
    failure = std::current_exception();
  }
  dist::run_together(world, [&] {
    if (failure) std::rethrow_exception(failure);
    dist::self_test(*nccl, "NCCL", backend.get());
  });
  return nccl;
}

std::string describe_device(const Placement& placement) {
  return placement.gpu ? fmt::format("{} ({})", placement.gpu->name, placement.gpu->uuid.substr(0, 12))
                       : fmt::format("CPU, {}", count_of(placement.threads, "thread"));
}

}  // namespace infer_dist::runtime
