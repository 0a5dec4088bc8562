#include "runtime/placement/arithmetic.h"

#include <unistd.h>

#include <array>

#include "dist/agreement.h"
#include "kernels/cpu/instruction_set.h"
#include "runtime/build_id.h"

namespace infer_dist::runtime {
namespace {

// The C library's version. The RoPE frequencies come from its math functions, whose last bits can change
// between versions.
std::string c_library() {
  std::array<char, 64> name{};
  return confstr(_CS_GNU_LIBC_VERSION, name.data(), name.size()) > 1 ? name.data() : "another C library";
}

}  // namespace

std::string agree_on_arithmetic(Communicator& world, const std::optional<kernels::CudaDevice>& gpu,
                                AttentionBackend attention) {
  const std::string own = fmt::format(
      "build {} with {} on {}{}", build_id(), c_library(),
      gpu ? gpu->name : fmt::format("CPU ({})", kernels::supported_instruction_sets().front()->name),
      attention == AttentionBackend::mma_sync ? " with mma_sync attention" : "");
  std::string first = dist::broadcast_text(world, own, 0);
  dist::run_together(world, [&] {
    if (own != first)
      throw InputError("--reproducible needs ranks that are alike, but this is {}, and rank 0 is {}", own,
                       first);
  });
  return first;
}

}  // namespace infer_dist::runtime
