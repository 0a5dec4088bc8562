#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/ops/attention_shape.h"
#include "core/program/binding.h"
#include "core/program/communicator.h"
#include "core/program/kernel_options.h"
#include "core/program/memory.h"
#include "core/program/target.h"

namespace infer_dist {

// What Backend::bind needs to know besides the nodes.
struct BindContext {
  // The padded sizes at which the kernels will be launched. If Backend::prefers_buckets is true, a launch
  // gives each symbol a value that it has in one of these buckets. Otherwise a symbol may have any value up
  // to its largest one here.
  std::span<const Sizes> buckets;
  const Groups* communicators = nullptr;  // needed only for collectives
  std::span<const Binding> later_nodes;   // the rest of the program, whose weights a kernel may prefetch
};

// A point on a backend's stream that the host can wait for.
class Event {
 public:
  virtual ~Event() = default;
  virtual void record() = 0;
  virtual void wait() = 0;
};

// A device with one stream, driven from one thread.
class Backend : public Memory, public Target {
 public:
  // Whether it pays to pad launches to a few buckets of sizes, and to replay those as captured graphs.
  virtual bool prefers_buckets() const = 0;

  // What the attention planner has to know of the kernels for this shape.
  virtual AttentionTiling attention_tiling(const AttentionShape& shape, DType dtype) const = 0;

  // Chooses the kernels for a single node, or for the nodes of a fusion group (Target::fusion_groups) other
  // than views. Some kernels may run only at some sizes. For any sizes, the kernels that run must do each
  // node's work exactly once, in order.
  virtual std::vector<BoundKernel> bind(std::span<const Binding> group, const BindContext& context) = 0;

  // These copies are asynchronous and in stream order. `host` must be pinned memory from `allocate_staging`.
  virtual void upload(void* device, const void* host, int64_t bytes) = 0;
  virtual void download(void* host, const void* device, int64_t bytes) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;

  // Records what `work` puts on the stream, without running it, and returns a function that replays it.
  virtual std::function<void()> capture(std::function<void()> work) = 0;
};

}  // namespace infer_dist
