#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/ops/ops.h"
#include "core/program/memory.h"
#include "core/program/step.h"

namespace infer_dist {

// A view of a matrix on the device. How many rows it has depends on the launch.
struct Operand {
  void* data = nullptr;
  DType dtype = DType::float32;
  Dim rows;
  int64_t columns = 0;
  int64_t stride = 0;     // elements from a row to the next
  int64_t held_rows = 0;  // of slots and pages: how many its memory has room for

  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

// Not for slots and pages.
int64_t row_count(Dim rows, const Bucket& bucket);

// Without padding. For tokens or logit rows.
INFER_DIST_SHARED int32_t true_count(Extent extent, const StepCounts& counts) {
  return extent == Extent::tokens ? counts.tokens : counts.logit_rows;
}

struct Launch {
  Bucket bucket;
  StepView step;

  int64_t rows(const Operand& operand) const { return row_count(operand.rows, bucket); }
};

// Puts one node's work on the backend's stream. It neither allocates nor waits for the device.
using Kernel = std::function<void(const Launch&)>;

// A node with its memory. Outputs overlap no input, but for the primed ones.
struct Binding {
  Op op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  void* workspace = nullptr;  // of `workspace_bytes`, and the node's own while it runs
  // Each count that it will be launched with is in one of these. A backend that prefers no buckets gets
  // any counts up to the largest.
  std::span<const Bucket> buckets;
  // Of a linear layer: the weights of the next two, in order, which it may fetch ahead.
  std::vector<Operand> later_weights;
};

// A point on a backend's stream that the host can wait for.
class Event {
 public:
  virtual ~Event() = default;
  virtual void record() = 0;
  virtual void wait() = 0;
};

struct KernelOptions {
  // A row's reductions take the same order in any batch and on any shard, at some cost in speed.
  bool fixed_order = false;
  AttentionBackend attention_backend = AttentionBackend::automatic;
  // Linear layers run as on a GPU that is not a Hopper, so that one GPU can test both.
  bool portable_linears = false;
};

// A device with one stream, driven from one thread.
class Backend : public Memory {
 public:
  // Whether steps gain from being padded to buckets and replayed.
  virtual bool prefers_buckets() const = 0;

  virtual AttentionTiling attention_tiling(const AttentionShape& shape, DType dtype) const = 0;

  // Called for every node before memory is allocated, so it also refuses what the backend cannot run.
  virtual int64_t workspace_bytes(const Op& op, std::span<const MatrixType> inputs) const = 0;
  // For every op but `columns` and the collectives.
  virtual Kernel bind(const Binding& binding) = 0;
  // Runs the nodes of a chain (core/passes/chain.h) in fewer launches than `parts`, which run them one by
  // one. Empty if the backend has nothing better than those.
  virtual Kernel bind_chain(std::span<const Binding> /*chain*/, const std::vector<Kernel>& /*parts*/) {
    return {};
  }

  // In stream order; `host` is staging memory.
  virtual void upload(void* device, const void* host, int64_t bytes) = 0;
  virtual void download(void* host, const void* device, int64_t bytes) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;

  // Records what `work` puts on the stream, without running it, and returns what replays that.
  virtual std::function<void()> capture(std::function<void()> work) = 0;
};

}  // namespace infer_dist
