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
    // Agree after each step, so that no rank waits to register with one whose allocation failed.
    run_together(host_group, [&] { owned->memory = calls.allocate(bytes); });
    run_together(host_group,
                 [&] { owned->registration = calls.register_memory(owned->memory.get(), bytes); });
  } catch (const SharedFailure& failure) {
    return {.refusal = failure.what()};
  }
  return {Buffer(owned->memory.get(), [owned](std::byte*) mutable { owned.reset(); })};
}

}  // namespace infer_dist::dist
