// Lengths and page indices on the device may be anything, since the host cannot check them.

#include "kernels/attention/cpu/backend.h"
#include "kernels/attention/plan.h"
#include "tests/kernels/attention/harness/harness.h"
#include "tests/support/backends.h"

namespace infer_dist::kernels {
namespace {

// Calls the CPU kernels directly, as the engine does. `Attention` would read the bad values and refuse them.
void run_cpu_kernels(const Scene& scene, Memory& memory) {
  const AttentionSpec& spec = scene.problem.spec;
  ThreadPool pool(2);
  const auto kernels = make_cpu_attention(spec, {}, {&pool, supported_instruction_sets().front(), {}});
  AttentionPlanner planner(spec, kernels->tiling());
  const AttentionCapacity capacity{.queries = 64, .sequences = 4};
  const AttentionLayout layout = planner.layout(capacity);
  const Buffer plan = memory.allocate(layout.bytes());
  const Buffer workspace = memory.allocate(kernels->workspace_bytes(layout));
  planner.plan(scene.placement.sequences, capacity, plan.get());
  const AttentionLaunch launch{.layout = layout, .plan = plan.get(), .workspace = workspace.get()};
  kernels->append(scene.append_tensors(), launch);
  kernels->run(scene.tensors(), launch);
}

using UncheckedIndices = PlaceTest;

TEST_P(UncheckedIndices, ReachNothingOutsideTheTensors) {
  AttentionCase problem = plain_case({{1, 700}, {40, 200}, {3, 50}, {1, 20}});
  problem.page_form = PageForm::device_table;
  problem.device_lengths = true;
  problem.append = {.form = AppendForm::tables, .pairs = 32, .in_place = true};
  const int32_t wild[] = {INT32_MAX, INT32_MIN, 1 << 20, -1};
  for (const bool general : {false, true}) {
    for (const bool in_table : {false, true}) {
      problem.probabilities = general;
      Scene scene(problem, bench().backend());
      for (int64_t row = 0; row < 4; ++row) {
        if (!in_table) scene.lengths.at<int32_t>(row) = wild[row];
        for (int64_t page = 0; in_table && page < scene.placement.table_width; ++page) {
          scene.page_table.at<int32_t>(row, page) = wild[(row + page) % 4];
        }
      }
      scene.lengths.upload();
      scene.page_table.upload();
      if (on_gpu()) {
        Attention attention = bench().attention(problem.spec, {});
        attention.plan(scene.batch(), bench().stream());
        attention.append(scene.append_tensors(), bench().stream());
        attention.run(scene.tensors(), bench().stream());
        ASSERT_NO_THROW(bench().wait()) << "general: " << general << ", in table: " << in_table;
      } else {
        run_cpu_kernels(scene, bench().backend());
      }
      for (Array* half : {&scene.k, &scene.v}) {
        const std::vector<std::byte> before = half->bytes();
        half->download();
        EXPECT_TRUE(half->bytes() == before);
      }
    }
  }
}

INFER_DIST_TEST_ON(UncheckedIndices, all_places());

}  // namespace
}  // namespace infer_dist::kernels
