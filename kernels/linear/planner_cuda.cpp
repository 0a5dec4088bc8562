#include "kernels/linear/planner_cuda.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/error.h"
#include "kernels/linear/ordered_cuda.h"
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
  return fmt::format("{}:{}x{}{}{}{}", name_of(layer.dtype), layer.output.outputs, layer.width,
                     layer.is_scaled() ? fmt::format("*e4m3/{}", layer.scales.blocks) : "",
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
  ProductPlans& plans = plans_[{name_shape(layer), layer.x.stride}];
  std::set<int64_t, std::greater<>> unplanned;
  for (const Bucket& bucket : linear.buckets) {
    const int64_t rows = row_count(linear.inputs[0].rows, bucket);
    if (!plans.contains(rows)) unplanned.insert(rows);
  }

  std::unique_ptr<ProductBench> bench;
  for (const int64_t rows : unplanned) {
    layer.rows = static_cast<int32_t>(rows);
    ProductPlan& plan = plans[rows];
    const bool in_order = context_.options.fixed_order;
    if (layer.scaling() == Scaling::blocks) {
      plan.tiling = blockwise_tiling(size_of_product(layer), context_.multiprocessors, !in_order);
    } else {
      plan = in_order ? plan_in_order(layer, bench) : plan_freely(layer, bench);
    }
    if (plan.tiling) tiled_->prepare(layer, *plan.tiling);
  }
  if (cache_) cache_->save();
  return plans;
}

ProductPlan ProductPlanner::plan_freely(const FusedLinear& layer, std::unique_ptr<ProductBench>& bench) {
  ProductPlan plan;
  if (layer.dtype == DType::float32) {
    plan.library.emplace(library_, layer, true, 1);
    return plan;
  }
  if (tiled_ != nullptr) plan.tiling = narrow_tiling(size_of_product(layer), context_.multiprocessors);
  if (plan.tiling) return plan;
  if (layer.is_scaled()) return plan_in_order(layer, bench);  // cuBLASLt may have nothing for it
  if (layer.rows <= most_streaming_rows) return plan;

  // What is too small for unsplit sums has a narrow tiling, where there are tilings.
  plan.library.emplace(library_, layer, tiled_ == nullptr, algorithms_to_try(layer.rows));
  if (!cache_) return plan;
  const std::string name = fmt::format("{}@{}", name_shape(layer), layer.rows);
  if (!cache_->find(name) && !bench) bench = ProductBench::make(layer, cuda_linear_workspace, context_);
  if (!cache_->find(name) && bench) cache_->add(name, measure(layer, *plan.library, *bench));
  adopt(cache_->find(name).value_or(TunedProduct{}), plan);
  return plan;
}

ProductPlan ProductPlanner::plan_in_order(const FusedLinear& layer, std::unique_ptr<ProductBench>& bench) {
  ProductPlan plan;
  // cuBLASLt's float32 kernels sum in different orders for different batches, even with K unsplit.
  if (layer.dtype == DType::float32) return plan;
  if (tiled_ != nullptr) {
    const ProductSize size = size_of_product(layer);
    plan.tiling = unsplit_narrow_tiling(size, context_.multiprocessors);
    if (plan.tiling) return plan;
    plan.tiling = wide_tilings()[promising_tilings(size, context_.multiprocessors, 1).front()];
  }
  if (cache_ && !bench) bench = ProductBench::make(layer, cuda_linear_workspace, context_);
  if (!cache_ || !bench) return plan;

  CublasProduct& library = plan.library.emplace(library_, layer, false, algorithms_to_try(layer.rows));
  if (library.algorithms() == 0) return {.tiling = plan.tiling};
  const std::string name = fmt::format("{}@{}:ordered", name_shape(layer), layer.rows);
  if (!cache_->find(name)) cache_->add(name, measure(layer, library, *bench));
  const TunedProduct tuned = cache_->find(name).value_or(TunedProduct{});
  adopt(tuned, plan);
  // At every start, since the cache may be stale.
  if (plan.algorithm != tuned.algorithm ||
      !bench->agree(layer.rows, our_way(layer, plan.tiling), way_of(library, plan.algorithm))) {
    plan.library.reset();
  }
  return plan;
}

ProductBench::Way ProductPlanner::way_of(CublasProduct& library, int32_t algorithm) const {
  return [this, &library, algorithm](const FusedLinear& trial, void* workspace) {
    library.launch(trial, algorithm, workspace, context_.stream);
  };
}

ProductBench::Way ProductPlanner::our_way(const FusedLinear& layer,
                                          const std::optional<LinearTiling>& tiling) const {
  if (!tiling) return [this](const FusedLinear& trial, void*) { launch_ordered(trial, context_); };
  tiled_->prepare(layer, *tiling);
  return [this, own = *tiling](const FusedLinear& trial, void*) { tiled_->launch(trial, own, {}); };
}

TunedProduct ProductPlanner::measure(const FusedLinear& layer, CublasProduct& library,
                                     ProductBench& bench) const {
  const bool in_order = context_.options.fixed_order || layer.is_scaled();
  std::vector<int32_t> tilings;
  if (tiled_ != nullptr)
    tilings = promising_tilings(size_of_product(layer), context_.multiprocessors, tilings_to_try(layer.rows));
  std::vector<ProductBench::Way> ways;
  ways.reserve(library.algorithms() + tilings.size() + 1);
  for (int32_t algorithm = 0; algorithm < library.algorithms(); ++algorithm)
    ways.push_back(way_of(library, algorithm));
  for (const int32_t index : tilings) ways.push_back(our_way(layer, wide_tilings()[index]));
  if (in_order && tilings.empty()) ways.push_back(our_way(layer, std::nullopt));

  const std::vector<float> times = bench.time(layer.rows, ways, in_order ? library.algorithms() : 0);
  const auto first_of_ours = times.begin() + library.algorithms();
  const auto theirs = std::min_element(times.begin(), first_of_ours);
  const auto ours = std::min_element(first_of_ours, times.end());
  const auto algorithm = static_cast<int32_t>(theirs - times.begin());
  if (ours == times.end() || std::isinf(*ours)) return {algorithm};
  if (tilings.empty()) return {*theirs < *ours ? algorithm : TunedProduct::no_algorithm};
  if (std::isinf(*theirs)) return {TunedProduct::no_algorithm, tilings[ours - first_of_ours]};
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
