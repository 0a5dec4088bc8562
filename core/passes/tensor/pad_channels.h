#pragma once

#include "core/ir/evaluator.h"

namespace infer_dist {

// Tensor cores read 16 bytes of channels at a time. So this pads the 16-bit input of a convolution from up to
// 4 channels, as an image has, to 8. The padding is done by the kernel that makes the image channels-last.
void pad_image_channels(Graph& graph, const Evaluator& evaluate);

}  // namespace infer_dist
