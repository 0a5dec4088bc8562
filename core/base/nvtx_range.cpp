#include "core/base/nvtx_range.h"

#include <nvtx3/nvToolsExt.h>

namespace infer_dist {
namespace {

nvtxDomainHandle_t nvtx_domain() {
  static auto* const domain = nvtxDomainCreateA("infer_dist");
  return domain;
}

}  // namespace

// Both calls return the depth of the range, or a negative number when no profiler keeps count.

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
