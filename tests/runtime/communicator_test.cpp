// Runtimes on communicators of a program that has started MPI itself. Start it with mpirun -np 3.

#include <mpi.h>

#include "dist/agreement.h"
#include "tests/runtime/tiny_runtime.h"
#include "tests/support/errors.h"

namespace infer_dist::runtime {
namespace {

// Splits the world in two: rank 0 alone, and a pair of ranks 2 and 1, in that order.
class RuntimeOnCommunicator : public testing::Test {
 protected:
  void SetUp() override {
    int size = 0;
    ASSERT_EQ(MPI_Comm_size(MPI_COMM_WORLD, &size), MPI_SUCCESS);
    ASSERT_EQ(size, 3);
    ASSERT_EQ(MPI_Comm_rank(MPI_COMM_WORLD, &world_rank), MPI_SUCCESS);
    ASSERT_EQ(MPI_Comm_split(MPI_COMM_WORLD, in_pair() ? 1 : 0, -world_rank, &part), MPI_SUCCESS);
  }
  void TearDown() override { EXPECT_EQ(MPI_Comm_free(&part), MPI_SUCCESS); }

  bool in_pair() const { return world_rank != 0; }
  dist::MpiHandle handle() const { return {MPI_Comm_c2f(part)}; }

  int world_rank = 0;
  MPI_Comm part = MPI_COMM_NULL;
};

TEST_F(RuntimeOnCommunicator, APairRunsEachLayoutInTurnWithoutTheThirdRank) {
  if (!in_pair()) return;
  for (const engine::LayoutFlags& layout :
       std::vector<engine::LayoutFlags>{{.tensor = 2}, {.stages = 2}, {.replicas = 2}}) {
    Runtime runtime(tiny_config(layout), handle());
    EXPECT_EQ(runtime.is_first(), world_rank == 2);
    runtime.load();
    if (!runtime.is_first()) {
      EXPECT_THAT([&] { runtime.poll(); }, throws_naming("only the first rank"));
      EXPECT_GT(runtime.follow().steps, 0);
      continue;
    }
    EXPECT_EQ(runtime.replicas(), layout.replicas.value_or(1));
    runtime.submit(7, {.prompt = {1, 2}, .max_tokens = 500});
    while (runtime.poll().empty()) continue;
    runtime.submit(0, greedy_case(0).request);
    runtime.submit(1, greedy_case(1).request);
    runtime.cancel(7);
    EXPECT_EQ(poll_until_idle(runtime), (TokensById{{0, greedy_case(0).tokens}, {1, greedy_case(1).tokens}}));
    runtime.shut_down();
  }
}

TEST_F(RuntimeOnCommunicator, TwoRunSideBySideAndTheDestructorsShutThemDown) {
  Runtime runtime(tiny_config({.replicas = in_pair() ? 2 : 1}), handle());
  runtime.load();
  if (!runtime.is_first()) return;
  const GreedyCase own = greedy_case(in_pair() ? 1 : 0);
  runtime.submit(0, own.request);
  runtime.submit(1, own.request);
  EXPECT_EQ(poll_until_idle(runtime), (TokensById{{0, own.tokens}, {1, own.tokens}}));
}

TEST_F(RuntimeOnCommunicator, WrongInputOnTheFirstRankIsThrownOnAll) {
  Runtime runtime(tiny_config(), handle());
  runtime.load();
  EXPECT_THAT([&] { runtime.drive([] { throw InputError("a wrong prompt"); }); },
              throws_naming<dist::SharedFailure>("a wrong prompt"));
}

// It ends the processes, so ctest runs it by itself and checks what it prints.
TEST_F(RuntimeOnCommunicator, DestroyingABrokenOneEndsTheJob) {
  if (!in_pair()) return;
  {
    Runtime runtime(tiny_config({.replicas = 2}), handle());
    runtime.load();
    if (runtime.is_first()) {
      runtime.rank().executor().watch([](const engine::Step&) { throw Error("a lost device"); });
      runtime.submit(0, greedy_case(0).request);
      EXPECT_THAT([&] { runtime.poll(); }, throws_naming("a lost device"));
    }
  }
  FAIL() << "the job goes on";
}

TEST_F(RuntimeOnCommunicator, AMissingOrNullCommunicatorIsRefused) {
  EXPECT_THAT([] { const Runtime runtime(tiny_config()); }, throws_naming<InputError>("started MPI before"));
  EXPECT_THAT([] { const Runtime runtime(tiny_config(), dist::MpiHandle{MPI_Comm_c2f(MPI_COMM_NULL)}); },
              throws_naming<InputError>("MPI_COMM_NULL"));
}

}  // namespace
}  // namespace infer_dist::runtime

int main(int argc, char** argv) {
  int provided = 0;
  if (MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided) != MPI_SUCCESS) return 1;
  testing::InitGoogleMock(&argc, argv);
  const int code = RUN_ALL_TESTS();
  return MPI_Finalize() == MPI_SUCCESS ? code : 1;
}
