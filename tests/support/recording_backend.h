#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/program/collective_kernels.h"
#include "kernels/backends/cpu_backend.h"

namespace infer_dist {

// Has host memory, and kernels that compute nothing, but record that they ran. Collectives are real.
class RecordingBackend : public Backend {
 public:
  std::vector<std::string> launched;

  Buffer allocate(int64_t bytes) override {
    Buffer buffer = host_->allocate(bytes);
    std::fill_n(buffer.get(), bytes, std::byte{0});
    return buffer;
  }
  Buffer allocate_staging(int64_t bytes) override { return allocate(bytes); }
  void write(void* device, const void* host, int64_t bytes) override { host_->write(device, host, bytes); }
  void read(void* host, const void* device, int64_t bytes) override { host_->read(host, device, bytes); }
  void upload(void* device, const void* host, int64_t bytes) override { write(device, host, bytes); }
  void download(void* host, const void* device, int64_t bytes) override { read(host, device, bytes); }
  bool prefers_buckets() const override { return false; }
  AttentionTiling attention_tiling(const AttentionShape&, DType) const override { return {}; }
  std::unique_ptr<Event> make_event() override { return host_->make_event(); }
  std::function<void()> capture(std::function<void()> work) override { return work; }

  std::span<const Fusion> fusions() const override { return all_fusions(); }
  std::vector<Range> fusion_groups(const Graph&, std::span<const NodeId>) const override { return {}; }
  int64_t workspace_bytes(const Op&, const std::vector<TensorType>&) const override { return 0; }

  std::vector<BoundKernel> bind(std::span<const Binding> group, const BindContext& context) override {
    const Binding& node = group.front();
    return {{{0, 1}, node.op.is_collective() ? bind_collective(node, context) : recorder(node.op.name())}};
  }

 protected:
  Kernel recorder(std::string name) {
    return [this, name = std::move(name)](const Launch&) { launched.push_back(name); };
  }

 private:
  std::unique_ptr<Backend> host_ = kernels::make_cpu_backend(1);
};

}  // namespace infer_dist
