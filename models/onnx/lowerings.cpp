#include "models/onnx/lowerings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/base/format.h"

namespace infer_dist::models {
namespace {

// Before opset 7, many ops broadcast by other rules. `Not` is the same since opset 1.
constexpr int64_t oldest_opset = 7;
constexpr int64_t newest_opset = 29;

std::string reason_for_refusing(std::string_view type) {
  constexpr std::array control_flow = {"If", "Loop", "Scan", "SequenceMap"};
  constexpr std::array shaped_by_data = {"Compress", "NonMaxSuppression", "NonZero", "Unique"};
  if (std::ranges::count(control_flow, type) > 0) return ", control flow";
  return std::ranges::count(shaped_by_data, type) > 0 ? ", its shape depends on the data" : "";
}

}  // namespace

const OnnxLowerings& onnx_lowerings() {
  static const OnnxLowerings all = [] {
    OnnxLowerings table;
    for (const auto add :
         {add_attention_lowerings, add_collective_lowerings, add_constant_lowerings,
          add_elementwise_lowerings, add_indexing_lowerings, add_matmul_lowerings, add_norm_lowerings,
          add_reduction_lowerings, add_resize_lowerings, add_shape_lowerings, add_window_lowerings})
      add(table);
    return table;
  }();
  return all;
}

void require_supported_ops(std::span<const OnnxNode> nodes) {
  std::map<std::string, int64_t> missing;
  for (const OnnxNode& node : nodes) {
    if (!onnx_lowerings().contains(node.type)) ++missing[node.type];
  }
  std::vector<std::string> entries;
  entries.reserve(missing.size());
  for (const auto& [type, count] : missing)
    entries.push_back(fmt::format("{} ({} node{}{})", quote(type), count, count == 1 ? "" : "s",
                                  reason_for_refusing(type)));
  if (!entries.empty()) throw InputError("these ops are not supported: {}", fmt::join(entries, ", "));

  for (const OnnxNode& node : nodes) {
    if ((node.opset < oldest_opset && node.type != "Not") || node.opset > newest_opset)
      throw InputError("opset {} is not supported, only {} to {}; onnx.version_converter can change it",
                       node.opset, oldest_opset, newest_opset);
  }
}

}  // namespace infer_dist::models
