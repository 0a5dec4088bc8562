#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "core/ops/view.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cuda/pdl.h"
#include "tests/kernels/kernel_test.h"
#include "tests/support/errors.h"

namespace infer_dist::kernels {
namespace {

TEST(Pdl, NeedsHopperAndADriverThatCanCaptureIt) {
  EXPECT_TRUE(supports_pdl(9, 12030));
  EXPECT_TRUE(supports_pdl(9, 13000));
  EXPECT_FALSE(supports_pdl(9, 12020));
  EXPECT_FALSE(supports_pdl(8, 13000));
  EXPECT_FALSE(supports_pdl(10, 13000));
}

using BackendStream = KernelTest;

TEST_P(BackendStream, CaptureRunsNothingUntilItIsReplayedBetweenCopies) {
  Backend& backend = rig().backend();
  const Operand x = rig().blank(matrix_type(DType::float32, per_token, 64), 1);
  const BoundOp twice = rig().bind(op::Add{}, {x, x}, {bucket_of(1)});
  const StagedLaunch launch = rig().stage({.token_ids = {0}}, bucket_of(1));
  rig().write(x, noise(1, 64));
  const auto replay = backend.capture([&] { twice.kernel(launch); });
  rig().finish();
  EXPECT_EQ(errors(twice.outputs[0], Matrix(1, 64, unwritten)), "");

  constexpr int64_t bytes = 64 * sizeof(float);
  const Buffer staging = backend.allocate_staging(bytes);
  const Matrix input = noise(1, 64);
  std::memcpy(staging.get(), input.values.data(), bytes);
  backend.upload(x.data, staging.get(), bytes);
  replay();
  backend.download(staging.get(), twice.outputs[0].data, bytes);
  rig().finish();
  Matrix output(1, 64);
  std::memcpy(output.values.data(), staging.get(), bytes);
  EXPECT_EQ(differences(output, reference_sum(input, input), DType::float32), "");
}

TEST_P(BackendStream, AlignsItsMemory) {
  for (const int64_t bytes : {1, 1000, 5 << 20}) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(rig().backend().allocate(bytes).get()) % Memory::alignment, 0U);
  }
}

INFER_DIST_TEST_ON(BackendStream, backend_cases({DType::float32}));

TEST(CpuBackend, CommitsNoPageOfALargeBuffer) {
  constexpr int64_t bytes = 1 << 30;
  const Buffer buffer = make_cpu_backend(1)->allocate(bytes);
  std::vector<unsigned char> resident(bytes / sysconf(_SC_PAGESIZE));
  ASSERT_EQ(mincore(buffer.get(), bytes, resident.data()), 0);
  EXPECT_TRUE(std::ranges::none_of(resident, [](unsigned char page) { return (page & 1) != 0; }));
}

TEST(CpuBackend, RefusesWhatItCannotDo) {
  const auto backend = make_cpu_backend(1);
  const std::vector narrow(2, matrix_type(DType::bfloat16, per_token, 8));
  EXPECT_THAT([&] { backend->workspace_bytes(op::Add{}, narrow); },
              throws_naming<InputError>("add", "bfloat16"));
  const std::vector<Binding> view = {{op::Slice{}}};
  EXPECT_THAT([&] { backend->bind(view, {}); }, throws_naming("no kernel for slice"));
  EXPECT_THAT([&] { backend->allocate(int64_t{1} << 60); }, throws_naming("cannot allocate"));
  EXPECT_THAT([] { make_cpu_backend(0); }, throws_naming<InputError>("thread"));
}

TEST(CpuThreadPool, RunsEachTaskOnceAwakeOrAsleep) {
  ThreadPool pool(5);
  std::vector<std::atomic<int>> busy(pool.threads());
  for (int round = 0; round < 2000; ++round) {
    // Long pauses, between rounds and inside them, put the workers and the caller to sleep.
    const auto pause = std::chrono::milliseconds(round % 200 == 0 ? 2 : 0);
    std::this_thread::sleep_for(pause);
    std::vector<int> runs(round % 23);
    pool.run(std::ssize(runs), [&](int64_t task, int thread) {
      const int sharing_the_thread = ++busy.at(thread);
      std::this_thread::sleep_for(pause * thread);
      runs.at(task) += sharing_the_thread;
      --busy.at(thread);
    });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1)) << "round " << round;
  }
}

}  // namespace
}  // namespace infer_dist::kernels
