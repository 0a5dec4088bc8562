#include "core/base/nvtx_range.h"

#include <nvtx3/nvToolsExt.h>

namespace infer_dist {
namespace {

nvtxDomainHandle_t nvtx_domain() {
  static auto* const domain = nvtxDomainCreateA("infer_dist");
  return domain;
}

}  // namespace

// The results of NVTX's push and pop are ignored. They give only the range's nesting depth, or a negative
// number when no profiler tracks it.

void NvtxRange::push(const char* name) {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  nvtxDomainRangePushEx(nvtx_domain(), &attributes);
}

void NvtxRange::pop() { nvtxDomainRangePop(nvtx_domain()); }

}  // namespace infer_dist
