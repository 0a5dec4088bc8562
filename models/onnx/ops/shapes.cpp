// Ops that rearrange elements.

#include <algorithm>
#include <numeric>

#include "core/ops/tensor/views.h"
#include "models/onnx/lowerings.h"

namespace infer_dist::models {
namespace {

// Sizes and counts from a file are checked with this before any arithmetic.
int64_t plausible_size(int64_t value) {
  constexpr int64_t most = int64_t{1} << 40;
  if (value < -most || value > most) throw Error("{} is too large for a size", value);
  return value;
}

OnnxResults lower_reshape(OnnxCall& call) {
  const Tensor x = call.input(0);
  Extents shape = call.evaluate(call.input(1)).integers();
  const bool allows_zero = call.flag("allowzero");
  for (int64_t axis = 0; axis < std::ssize(shape) && !allows_zero; ++axis) {
    if (shape[axis] == 0) shape[axis] = x.size(axis);
  }
  if (const auto unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    const int64_t known = count_elements(with_extent(shape, unknown - shape.begin(), 1));
    if (known == 0 || x.elements() % known != 0)
      throw Error("{} cannot take the shape {}", describe(x.type()), describe_extents(shape));
    *unknown = x.elements() / known;
  }
  return x.reshape(shape);
}

OnnxResults lower_squeeze(OnnxCall& call) {
  const Tensor x = call.input(0);
  const Extents axes = call.listed("axes", 1).value_or(Extents{});
  Extents shape = x.shape();
  if (axes.empty()) std::erase(shape, 1);
  for (const int64_t axis : axes) {
    if (x.size(axis) != 1) throw Error("axis {} of {} is not of length 1", axis, describe(x.type()));
    shape[x.axis(axis)] = -1;
  }
  std::erase(shape, -1);
  return x.reshape(shape);
}

OnnxResults lower_unsqueeze(OnnxCall& call) {
  Tensor x = call.input(0);
  Extents axes = call.listed("axes", 1).value_or(Extents{});
  for (int64_t& axis : axes) {
    if (axis < 0) axis += x.axes() + std::ssize(axes);
    if (axis < 0) throw Error("an axis is out of range");
  }
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) throw Error("an axis is given twice");
  for (const int64_t axis : axes) x = x.unsqueeze(axis);
  return x;
}

OnnxResults lower_transpose(OnnxCall& call) {
  Extents reversed = all_axes(call.input(0).axes());
  std::ranges::reverse(reversed);
  return call.input(0).transpose(call.integers("perm", reversed));
}

OnnxResults lower_split(OnnxCall& call) {
  const Tensor x = call.input(0);
  const int64_t axis = call.integer("axis", 0);
  const auto parts = static_cast<int64_t>(call.output_count());
  Extents sizes = call.listed("split", 1).value_or(Extents{});
  if (parts == 0 || call.integer("num_outputs", parts) != parts)
    throw Error("num_outputs is not the number of its outputs");
  const bool is_even = sizes.empty();
  if (is_even) sizes.assign(parts, ceil_div(x.size(axis), parts));
  std::vector<Tensor> results;
  int64_t start = 0;
  for (int64_t size : sizes) {
    size = is_even ? std::min(size, x.size(axis) - start) : plausible_size(size);
    results.push_back(x.slice(axis, {start, start + size}));
    start += size;
  }
  if (start != x.size(axis) || std::ssize(sizes) != parts)
    throw Error("the sizes {} do not split a length of {} into {} outputs", describe_extents(sizes),
                x.size(axis), parts);
  return results;
}

OnnxResults lower_slice(OnnxCall& call) {
  Tensor x = call.input(0);
  const Extents starts = call.listed("starts", 1).value_or(Extents{});
  const Extents ends = call.listed("ends", 2).value_or(Extents{});
  const Extents axes = call.listed("axes", 3).value_or(all_axes(std::ssize(starts)));
  const Extents steps = call.listed("steps", 4).value_or(Extents(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    throw Error("starts, ends, axes and steps must have one length");
  for (size_t at = 0; at < starts.size(); ++at) {
    const int64_t length = x.size(axes[at]);
    if (steps[at] == 0) throw Error("a step is 0");
    if (length == 0) continue;
    const int64_t step = std::clamp(steps[at], -length, length);
    const int64_t last = step > 0 ? length : length - 1;
    const auto position = [&](int64_t given, int64_t first) {
      return std::clamp(given < 0 ? given + length : given, first, last);
    };
    const int64_t start = position(starts[at], 0);
    const int64_t end = position(ends[at], step > 0 ? 0 : -1);
    x = x.slice(axes[at], start,
                ceil_div(std::max<int64_t>(step > 0 ? end - start : start - end, 0), std::abs(step)), step);
  }
  return x;
}

// The index of x that each element of a padded axis copies.
Tensor padding_sources(OnnxCall& call, const std::string& mode, int64_t length, int64_t before,
                       int64_t after) {
  if (length == 0) throw Error("an empty axis cannot be padded in mode {}", mode);
  const Tensor index = call.arange(before + length + after) + static_cast<double>(-before);
  const auto number = [&](int64_t value) { return index.scalar(static_cast<double>(value)); };
  if (mode == "wrap") return combine(Opcode::modulo, {index, number(length)});
  if (mode == "edge" || length == 1)
    return combine(Opcode::min, {combine(Opcode::max, {index, number(0)}), number(length - 1)});
  const Tensor phase = combine(Opcode::modulo, {index, number(2 * length - 2)});
  return combine(Opcode::min, {phase, number(2 * length - 2) - phase});
}

OnnxResults lower_pad(OnnxCall& call) {
  Tensor x = call.input(0);
  const std::string mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Extents pads = call.listed("pads", 1).value_or(Extents{});
  const Tensor given = call.optional_input(2);
  const Tensor value = given && given.elements() > 0 ? given.reshape({}) : x.scalar(call.real("value", 0));
  const Extents axes = call.listed("axes", 3).value_or(all_axes(x.axes()));
  if (pads.size() != 2 * axes.size()) throw Error("it has {} pads for {} axes", pads.size(), axes.size());
  for (size_t at = 0; at < axes.size(); ++at) {
    const int64_t before = plausible_size(pads[at]);
    const int64_t after = plausible_size(pads[at + axes.size()]);
    if (mode == "constant") {
      x = x.pad(axes[at], before, after, value);
      continue;
    }
    x = x.pad(axes[at], std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), value);
    if (before > 0 || after > 0)
      x = x.take(axes[at], padding_sources(call, mode, x.size(axes[at]), std::max<int64_t>(before, 0),
                                           std::max<int64_t>(after, 0)));
  }
  return x;
}

OnnxResults lower_tile(OnnxCall& call) {
  Tensor x = call.input(0);
  const Extents repeats = call.evaluate(call.input(1)).integers();
  if (std::ssize(repeats) != x.axes()) throw Error("it has {} repeats for {} axes", repeats.size(), x.axes());
  for (int32_t axis = 0; axis < x.axes(); ++axis) {
    const Extents tiled = with_extent(x.shape(), axis, count_elements(Extents{x.size(axis), repeats[axis]}));
    if (repeats[axis] == 1 || x.size(axis) == 1) {
      x = x.expand(tiled);
    } else {
      x = x.unsqueeze(axis)
              .expand(with_extent(x.unsqueeze(axis).shape(), axis, repeats[axis]))
              .reshape(tiled);
    }
  }
  return x;
}

// DepthToSpace, or its inverse.
OnnxResults move_blocks(OnnxCall& call, bool to_space) {
  const Tensor x = call.input(0);
  const int64_t block = call.integer("blocksize");
  const bool depth_first = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  if (x.axes() != 4 || block < 1) throw Error("x must have four axes, and blocksize must be positive");
  const int64_t area = count_elements(Extents{block, block});
  const int64_t channels = to_space ? x.size(1) / area : x.size(1);
  const int64_t rows = to_space ? x.size(2) : x.size(2) / block;
  const int64_t columns = to_space ? x.size(3) : x.size(3) / block;
  const Extents spread{x.size(0), channels, rows, block, columns, block};
  count_elements(spread);
  // The order of those axes with a block's two in the depth.
  const op::Transpose stack{.order = depth_first ? Extents{0, 3, 5, 1, 2, 4} : Extents{0, 1, 3, 5, 2, 4}};
  if (!to_space)
    return x.reshape(spread).transpose(stack.order).reshape({x.size(0), channels * area, rows, columns});
  return x.reshape(permuted(spread, stack.order))
      .transpose(stack.inverse())
      .reshape({x.size(0), channels, rows * block, columns * block});
}

}  // namespace

void add_shape_lowerings(OnnxLowerings& table) {
  table["Concat"] = [](OnnxCall& call) { return concat(call.all_inputs(), call.integer("axis")); };
  table["DepthToSpace"] = [](OnnxCall& call) { return move_blocks(call, true); };
  table["Expand"] = [](OnnxCall& call) {
    return call.input(0).expand(
        broadcast_shapes(call.input(0).shape(), call.evaluate(call.input(1)).integers()));
  };
  table["Flatten"] = [](OnnxCall& call) { return call.input(0).matrix(call.integer("axis", 1)); };
  table["Pad"] = lower_pad;
  table["Reshape"] = lower_reshape;
  table["Slice"] = lower_slice;
  table["SpaceToDepth"] = [](OnnxCall& call) { return move_blocks(call, false); };
  table["Split"] = lower_split;
  table["Squeeze"] = lower_squeeze;
  table["Tile"] = lower_tile;
  table["Transpose"] = lower_transpose;
  table["Unsqueeze"] = lower_unsqueeze;
}

}  // namespace infer_dist::models
