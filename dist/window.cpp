#include "dist/window.h"

#include "dist/agreement.h"

namespace infer_dist::dist {

Window make_window(Communicator& host_group, int64_t bytes, const WindowCalls& calls) {
  struct Owned {
    Buffer memory;
    std::shared_ptr<void> registration;  // destroyed first
  };
  auto owned = std::make_shared<Owned>();
  try {
    // The ranks exchange their outcomes after each of the two calls. Registration is a collective, so it
    // would hang if a rank whose allocation failed did not join it.
    run_together(host_group, [&] { owned->memory = calls.allocate(bytes); });
    run_together(host_group,
                 [&] { owned->registration = calls.register_memory(owned->memory.get(), bytes); });
  } catch (const SharedFailure& failure) {
    return {.refusal = failure.what()};
  }
  return {Buffer(owned->memory.get(), [owned](std::byte*) mutable { owned.reset(); })};
}

}  // namespace infer_dist::dist
