// Start this under mpirun, with up to four ranks on one host. They share its first GPU.

#include <gmock/gmock.h>

#include <cstdlib>
#include <optional>

#include "dist/nccl_group.h"
#include "dist/world.h"
#include "kernels/backends/cpu_backend.h"
#include "kernels/backends/cuda_backend.h"
#include "tests/dist/conformance.h"

namespace infer_dist::dist {
namespace {

// MPI starts only once in a process, and NCCL slowly, so all tests use the same groups.
struct SharedGroups {
  World world;
  std::unique_ptr<kernels::CudaBackend> gpu;
  std::unique_ptr<Communicator> nccl;
};
std::optional<SharedGroups> shared_groups;

void on_mpi_rank(const RankTask& task) { task(shared_groups->world.ranks(), *kernels::make_cpu_backend(1)); }

void on_nccl_rank(const RankTask& task) {
  auto& [world, gpu, nccl] = *shared_groups;
  if (!nccl) {
    if (kernels::survey_cuda_devices().devices.empty()) GTEST_SKIP() << "there is no GPU";
    gpu = kernels::make_cuda_backend(0);
    let_nccl_share_gpus(world.ranks().rank(), true);
    nccl = make_nccl_group(world.ranks(), gpu->stream());
  }
  task(*nccl, *gpu);
}

INSTANTIATE_TEST_SUITE_P(, Collectives,
                         testing::Values(GroupCase{"Mpi", on_mpi_rank}, GroupCase{"Cuda_Nccl", on_nccl_rank},
                                         GroupCase{"Cuda_Nccl_replayed", on_nccl_rank, true}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Agreement, testing::Values(GroupCase{"Mpi", on_mpi_rank}),
                         testing::PrintToStringParamName());

// Three worlds of one rank each would pass every other test.
TEST(MpiWorld, HasTheRanksThatMpirunStarted) {
  const char* size = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (size == nullptr) GTEST_SKIP() << "Open MPI did not start this process";
  EXPECT_EQ(std::to_string(shared_groups->world.ranks().size()), size);
  EXPECT_EQ(std::to_string(shared_groups->world.ranks().rank()), std::getenv("OMPI_COMM_WORLD_RANK"));
}

}  // namespace
}  // namespace infer_dist::dist

int main(int argc, char** argv) {
  auto& groups = infer_dist::dist::shared_groups;
  groups.emplace();
  if (groups->world.ranks().rank() != 0) testing::GTEST_FLAG(brief) = true;
  testing::InitGoogleMock(&argc, argv);
  const int code = RUN_ALL_TESTS();
  groups.reset();
  return code;
}
