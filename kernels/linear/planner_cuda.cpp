#include "kernels/linear/planner_cuda.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.h"
#include "kernels/linear/streaming/launch.h"

namespace infer_dist {
namespace {

// To be raised when our kernels or their tilings change, so that old times are not used.
constexpr int tuning_version = 1;

// Large products take long to time, and differ little.
size_t algorithms_to_try(int32_t rows) { return rows <= 1024 ? 8 : rows <= 2048 ? 4 : 2; }
size_t tilings_to_try(int32_t rows) { return rows <= 2048 ? 2 : 1; }

std::string describe_tuning() {
  int ordinal = 0;
  cudaDeviceProp properties{};
  check_cuda(cudaGetDevice(&ordinal), "finding the current GPU");
  check_cuda(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's name");
  return fmt::format("linear v{} {} {} cublaslt {}", tuning_version, properties.name,
                     properties.multiProcessorCount, cublasLtGetVersion());
}

std::string name_shape(const FusedLinear& layer) {
  return fmt::format("{}:{}x{}{}{}", name_of(layer.dtype), layer.output.outputs, layer.width,
                     layer.output.bias != nullptr ? "+bias" : "",
                     layer.output.kind == LinearOutput::Kind::float32 ? ">float32" : "");
}

ProductSize size_of_product(const FusedLinear& layer) {
  return {layer.rows, layer.output.outputs, layer.width};
}

}  // namespace

ProductPlanner::ProductPlanner(const CudaContext& context, const TiledLinears* tiled,
                               const std::optional<std::filesystem::path>& tuning_folder)
    : context_(context), tiled_(tiled) {
  if (tuning_folder) cache_.emplace(*tuning_folder, describe_tuning());
}

ProductPlans& ProductPlanner::plan(const Binding& linear) {
  FusedLinear layer = plain_linear(linear);
  const std::string shape = name_shape(layer);
  ProductPlans& plans = plans_[{shape, layer.x.stride}];
  std::set<int64_t, std::greater<>> unplanned;
  for (const Bucket& bucket : linear.buckets) {
    const int64_t rows = row_count(linear.inputs[0].rows, bucket);
    if (!plans.contains(rows)) unplanned.insert(rows);
  }

  // Our rules split the width by the batch's size, so a row's bits would depend on it.
  const bool is_free = !context_.options.fixed_order && layer.dtype != DType::float32;
  std::unique_ptr<ProductBench> bench;
  for (const int64_t rows : unplanned) {
    layer.rows = static_cast<int32_t>(rows);
    ProductPlan& plan = plans[rows];
    if (is_free && tiled_ != nullptr)
      plan.tiling = narrow_tiling(size_of_product(layer), context_.multiprocessors);
    if (!plan.tiling && (!is_free || rows > most_streaming_rows)) {
      // What is too small for unsplit sums has a narrow tiling, where there are tilings.
      const bool may_split = is_free ? tiled_ == nullptr : !context_.options.fixed_order;
      plan.library.emplace(library_, layer, may_split, is_free ? algorithms_to_try(layer.rows) : 1);
    }
    if (plan.library && is_free && cache_) {
      const std::string name = fmt::format("{}@{}", shape, rows);
      if (!cache_->find(name) && !bench) bench = ProductBench::make(layer, cuda_linear_workspace, context_);
      if (!cache_->find(name) && bench) cache_->add(name, measure(layer, *plan.library, *bench));
      adopt(cache_->find(name).value_or(TunedProduct{}), plan);
    }
    if (plan.tiling) tiled_->prepare(layer, *plan.tiling);
  }
  if (cache_) cache_->save();
  return plans;
}

TunedProduct ProductPlanner::measure(const FusedLinear& layer, CublasProduct& library,
                                     ProductBench& bench) const {
  std::vector<int32_t> tilings;
  if (tiled_ != nullptr)
    tilings = promising_tilings(size_of_product(layer), context_.multiprocessors, tilings_to_try(layer.rows));
  std::vector<ProductBench::Way> ways;
  ways.reserve(library.algorithms() + tilings.size());
  for (int32_t algorithm = 0; algorithm < library.algorithms(); ++algorithm) {
    ways.emplace_back([&, algorithm](const FusedLinear& trial, void* workspace) {
      library.launch(trial, algorithm, workspace, context_.stream);
    });
  }
  for (const int32_t index : tilings) {
    tiled_->prepare(layer, wide_tilings()[index]);
    ways.emplace_back(
        [&, index](const FusedLinear& trial, void*) { tiled_->launch(trial, wide_tilings()[index], {}); });
  }

  const std::vector<float> times = bench.time(layer.rows, ways);
  const auto first_of_ours = times.begin() + library.algorithms();
  const auto theirs = std::min_element(times.begin(), first_of_ours);
  const auto ours = std::min_element(first_of_ours, times.end());
  const auto algorithm = static_cast<int32_t>(theirs - times.begin());
  if (ours == times.end() || std::isinf(*ours)) return {algorithm};
  return {algorithm, tilings[ours - first_of_ours], *ours - *theirs};
}

void ProductPlanner::adopt(const TunedProduct& tuned, ProductPlan& plan) const {
  if (plan.library && tuned.algorithm >= 0 && tuned.algorithm < plan.library->algorithms())
    plan.algorithm = tuned.algorithm;
  if (tiled_ == nullptr || tuned.tiling < 0 || tuned.tiling >= std::ssize(wide_tilings())) return;
  plan.tiling = wide_tilings()[tuned.tiling];
  plan.lag = tuned.lag;
}

}  // namespace infer_dist
