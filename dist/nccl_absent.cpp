// Takes the place of NCCL in a build without the CUDA toolkit.

#include "core/base/error.h"
#include "dist/nccl_group.h"

namespace infer_dist::dist {

std::unique_ptr<NcclGroup> make_nccl_group(Communicator&, void*) {
  throw InputError("this build has no NCCL");
}

void let_nccl_share_gpus(int, bool) { throw InputError("this build has no NCCL"); }

std::string nccl_version() { return "none"; }

}  // namespace infer_dist::dist
