#include "dist/watched_backend.h"

namespace infer_dist::dist {
namespace {

class WatchedEvent final : public Event {
 public:
  WatchedEvent(std::unique_ptr<Event> event, Activity* activity, ActivityKind kind)
      : event_(std::move(event)), activity_(activity), kind_(kind) {}

  void record() override {
    const ActivityScope scope(activity_, kind_);
    event_->record();
  }
  void wait() override {
    const ActivityScope scope(activity_, kind_);
    event_->wait();
  }

 private:
  std::unique_ptr<Event> event_;
  Activity* activity_;
  ActivityKind kind_;
};

// Launches are marked as well as waits, because anything that goes onto a CUDA stream blocks when the
// stream's queue is full.
class WatchedBackend final : public Backend {
 public:
  WatchedBackend(std::unique_ptr<Backend> backend, Activity* activity, ActivityKind kind)
      : backend_(std::move(backend)), activity_(activity), kind_(kind) {}

  // These are not marked, because other threads than the main one may call them.
  Buffer allocate(int64_t bytes) override { return backend_->allocate(bytes); }
  Buffer allocate_staging(int64_t bytes) override { return backend_->allocate_staging(bytes); }
  void write(void* device, const void* host, int64_t bytes) override { backend_->write(device, host, bytes); }
  void read(void* host, const void* device, int64_t bytes) override { backend_->read(host, device, bytes); }

  bool prefers_buckets() const override { return backend_->prefers_buckets(); }
  AttentionTiling attention_tiling(const AttentionShape& shape, DType dtype) const override {
    return backend_->attention_tiling(shape, dtype);
  }
  std::span<const Fusion> fusions() const override { return backend_->fusions(); }
  std::vector<Range> fusion_groups(const Graph& graph, std::span<const NodeId> order) const override {
    return backend_->fusion_groups(graph, order);
  }
  int64_t workspace_bytes(const Op& op, const std::vector<TensorType>& inputs) const override {
    return backend_->workspace_bytes(op, inputs);
  }

  std::vector<BoundKernel> bind(std::span<const Binding> group, const BindContext& context) override {
    std::vector<BoundKernel> kernels = backend_->bind(group, context);
    for (BoundKernel& bound : kernels) {
      // A communicator marks its own calls.
      if (!group[bound.nodes.begin].op.is_collective()) bound.kernel = marked(std::move(bound.kernel));
    }
    return kernels;
  }
  std::function<void()> capture(std::function<void()> work) override {
    return marked(backend_->capture(std::move(work)));
  }

  void upload(void* device, const void* host, int64_t bytes) override {
    const ActivityScope scope(activity_, kind_);
    backend_->upload(device, host, bytes);
  }
  void download(void* host, const void* device, int64_t bytes) override {
    const ActivityScope scope(activity_, kind_);
    backend_->download(host, device, bytes);
  }
  std::unique_ptr<Event> make_event() override {
    return std::make_unique<WatchedEvent>(backend_->make_event(), activity_, kind_);
  }

 private:
  template <typename... Arguments>
  std::function<void(Arguments...)> marked(std::function<void(Arguments...)> call) const {
    return [call = std::move(call), activity = activity_, kind = kind_](Arguments... arguments) {
      const ActivityScope scope(activity, kind);
      call(arguments...);
    };
  }

  std::unique_ptr<Backend> backend_;
  Activity* activity_;
  ActivityKind kind_;
};

}  // namespace

std::unique_ptr<Backend> watch_backend(std::unique_ptr<Backend> backend, Activity* activity,
                                       ActivityKind kind) {
  if (activity == nullptr) return backend;
  return std::make_unique<WatchedBackend>(std::move(backend), activity, kind);
}

}  // namespace infer_dist::dist
