#include "kernels/linear/streaming/kernel.cuh"
#include "kernels/linear/streaming/launch.h"

namespace infer_dist {
namespace {

template <typename Shape, bool Normed = false>
void launch_streaming_shape(const FusedLinear& layer, const CudaContext& context) {
  const StreamingArguments arguments{layer,
                                     static_cast<int32_t>(ceil_div(layer.output.pairs(), Shape::pairs))};
  // A block for each group lets the GPU balance them. Where a block is costly to start, only as many are
  // launched as run at once, with equal shares.
  const int64_t groups_each =
      Normed || Shape::rows > 8 ? ceil_div(arguments.groups, Shape::blocks_at_once * context.multiprocessors)
                                : 1;
  const int shared_bytes = Normed ? layer.width * sizeof(uint16_t) : 0;
  launch_kernel(context,
                layer.dtype == DType::bfloat16 ? streaming_linear_kernel<Bfloat16, Shape, Normed>
                                               : streaming_linear_kernel<Float16, Shape, Normed>,
                {dim3(ceil_div(arguments.groups, groups_each)), streaming_threads, shared_bytes}, arguments);
}

}  // namespace

void launch_streaming(const FusedLinear& layer, const CudaContext& context) {
  using FourRows = StreamingShape<2, 1, 2, 2, 2>;
  if (layer.norm.weight != nullptr) return launch_streaming_shape<FourRows, true>(layer, context);
  if (layer.rows <= 4) return launch_streaming_shape<FourRows>(layer, context);
  if (layer.rows <= 8) return launch_streaming_shape<StreamingShape<1, 1, 4, 2>>(layer, context);
  if (layer.rows <= 16) return launch_streaming_shape<StreamingShape<1, 2, 2, 2>>(layer, context);
  launch_streaming_shape<StreamingShape<2, 4, 2, 1>>(layer, context);
}

}  // namespace infer_dist
