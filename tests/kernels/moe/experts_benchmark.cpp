// Times the two products of a layer of experts in bfloat16, for bench/experts.py. It reads the sizes and then
// the tokens' choices as numbers on its input, and prints the median seconds of one layer.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "core/ops/moe.h"
#include "kernels/backends/cuda_backend.h"
#include "tests/kernels/rig.h"

namespace infer_dist::kernels {
namespace {

// All have the same numbers, each in memory of its own.
Operand draw_experts(Rig& rig, Random& random, int32_t experts, int64_t outputs, int64_t width) {
  Operand all = rig.blank(matrix_type(rig.dtype(), experts * outputs, width), experts * outputs);
  const Matrix one = random.matrix(outputs, width, rig.dtype(), 0.02F);
  for (int64_t expert = 0; expert < experts; ++expert) {
    Operand own = all;
    own.data = static_cast<std::byte*>(all.data) + expert * outputs * width * size_of(rig.dtype());
    rig.write(own, one);
  }
  return all;
}

double median_seconds(Rig& rig, const std::function<void()>& work, double warm_seconds) {
  constexpr int repeats = 40;
  const std::function<void()> replay = rig.backend().capture([&] {
    for (int i = 0; i < repeats; ++i) work();
  });
  const auto time = [&] {
    const auto start = std::chrono::steady_clock::now();
    replay();
    rig.finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  for (double warmed = 0; warmed < warm_seconds;) warmed += time();
  std::array<double, 7> samples{};
  std::ranges::generate(samples, time);
  std::ranges::sort(samples);
  return samples[samples.size() / 2] / repeats;
}

int run_benchmark() {
  double warm_seconds = 0;
  int32_t tokens = 0;
  int32_t experts = 0;
  int32_t chosen = 0;
  int32_t hidden = 0;
  int32_t width = 0;
  std::cin >> warm_seconds >> tokens >> experts >> chosen >> hidden >> width;
  std::vector<int32_t> choices(int64_t{tokens} * chosen);
  for (int32_t& choice : choices) std::cin >> choice;
  if (!std::cin) throw std::runtime_error("the input ends too soon");

  Rig rig(make_cuda_backend(0, {}), DType::bfloat16);
  Random random(1);
  const auto groups =
      rig.run(op::GroupRoutes{{0, experts}}, {rig.integers(choices, per_token, chosen)}, tokens);
  const Operand x = with_rows(rig.constant(random.matrix(tokens, hidden, rig.dtype())), per_token);
  const BoundOp inner = rig.bind(op::ExpertLinear{experts, width},
                                 {x, groups[0], groups[1], draw_experts(rig, random, experts, width, hidden),
                                  draw_experts(rig, random, experts, width, hidden)},
                                 {bucket_of(tokens)});
  const BoundOp outer =
      rig.bind(op::ExpertLinear{experts, hidden},
               {inner.outputs[0], groups[0], groups[1], draw_experts(rig, random, experts, hidden, width)},
               {bucket_of(tokens)});
  const StagedLaunch launch = rig.stage({}, bucket_of(tokens));
  const auto layer = [&] {
    inner.kernel(launch);
    outer.kernel(launch);
  };
  fmt::print("{}\n", median_seconds(rig, layer, warm_seconds));
  return 0;
}

}  // namespace
}  // namespace infer_dist::kernels

int main() {
  try {
    return infer_dist::kernels::run_benchmark();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
