// Takes the place of nvtx_range.cpp in a build without the CUDA Toolkit's NVTX headers.

#include "core/base/nvtx_range.h"

namespace infer_dist {

void NvtxRange::push(const char* /*name*/) {}
void NvtxRange::pop() {}

}  // namespace infer_dist
