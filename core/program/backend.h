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

// What a fusion group is bound with, besides the backend's own stream and share of the device.
struct BindContext {
  // Every value that a symbol will have in a launch occurs in one of these. A backend that does not prefer
  // buckets gets any values up to the largest.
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
  // Whether it pays to pad launches to a few buckets of sizes, and to replay those.
  virtual bool prefers_buckets() const = 0;

  // What the attention planner has to know of the kernels for this shape.
  virtual AttentionTiling attention_tiling(const AttentionShape& shape, DType dtype) const = 0;

  // Chooses the kernels of a fusion group, without its views, or of a single node. At any sizes, those of
  // them that run do each node's work once, in order.
  virtual std::vector<BoundKernel> bind(std::span<const Binding> group, const BindContext& context) = 0;

  // These copies are in stream order, and `host` must be staging memory.
  virtual void upload(void* device, const void* host, int64_t bytes) = 0;
  virtual void download(void* host, const void* device, int64_t bytes) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;

  // Records what `work` puts on the stream, without running it, and returns a function that replays it.
  virtual std::function<void()> capture(std::function<void()> work) = 0;
};

}  // namespace infer_dist
