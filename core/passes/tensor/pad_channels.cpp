#include "core/passes/tensor/pad_channels.h"

#include "core/ops/tensor/windows.h"
#include "core/passes/tensor/fuse_pointwise.h"
#include "core/passes/tensor/rewriter.h"

namespace infer_dist {

void pad_image_channels(Graph& graph, const Evaluator& evaluate) {
  const bool has_padded = rewrite(graph, evaluate, [](Rewriter& r, const Node& node) -> Tensor {
    constexpr int64_t most_channels = 4;
    constexpr int64_t padded_channels = 8;
    const auto convolution = node.match<op::Convolution>();
    if (!convolution || convolution->op.groups > 1) return {};
    std::vector<Tensor> inputs = r.inputs_of(node);
    const Tensor x = inputs[0];
    const int64_t channels = x.size(-1);
    if (size_of(x.dtype()) != 2 || channels > most_channels || x.elements() == 0) return {};

    // Selecting each channel in turn is one pointwise kernel, where a Concat would be two that move two bytes
    // at a time.
    const Tensor index = Tensor::integers(r.graph(), all_axes(padded_channels));
    Tensor padded = x.scalar(0);
    for (int64_t channel = 0; channel < channels; ++channel)
      padded = where(equal_to(index, index.scalar(static_cast<double>(channel))),
                     x.slice(-1, {channel, channel + 1}), padded);
    inputs[0] = padded;
    inputs[1] = inputs[1].pad(-1, 0, padded_channels - channels, x.scalar(0));
    return r.copy(node, inputs);
  });
  if (has_padded) fuse_pointwise(graph, evaluate);
}

}  // namespace infer_dist
