#include "kernels/attention/cpu/backend.h"

#include "kernels/attention/cpu/tiles.h"
#include "kernels/attention/elements/append.h"
#include "kernels/attention/elements/matrices.h"

namespace infer_dist::kernels {
namespace {

// The team for MatrixRow::write when one thread has the whole row, so there is nothing to reduce.
struct SingleThread {
  static float largest(float value) { return value; }
  static float sum(float value) { return value; }
};

class CpuAttention final : public AttentionKernels {
 public:
  CpuAttention(const AttentionSpec& spec, const AttentionOptions& options, const CpuContext& cpu)
      : spec_(spec), paging_(spec), tiling_(cpu_attention_tiling(options, cpu)), cpu_(cpu) {}

  AttentionTiling tiling() const override { return tiling_; }
  int64_t workspace_bytes(const AttentionLayout& layout) const override {
    return cpu_attention_workspace(spec_, layout, cpu_);
  }
  const char* kernel_name(const AttentionTensors&) const override { return "cpu"; }

  void run(const AttentionTensors& tensors, const AttentionLaunch& launch) override {
    attend_on_cpu(spec_, tiling_, tensors, launch, cpu_);
    if (!wants_matrices(tensors)) return;
    for_each_query(launch, [&](int32_t sequence, const AttentionSequence& place, int32_t query) {
      for (int32_t head = 0; head < spec_.query_heads; ++head) {
        MatrixRow(spec_, paging_, tensors, sequence, place, query, head).write({}, SingleThread());
      }
    });
  }

  void append(const AppendTensors& tensors, const AttentionLaunch& launch) override {
    for_each_query(launch, [&](int32_t sequence, const AttentionSequence& place, int32_t query) {
      append_token(spec_, paging_, tensors, sequence, place, query, {}, {});
    });
  }

 private:
  // Distributes the queries of all sequences round-robin over the threads.
  template <typename Body>
  void for_each_query(const AttentionLaunch& launch, const Body& body) const {
    const AttentionWork work = launch.layout.view(launch.plan);
    const int64_t tasks = std::min(cpu_.pool->threads(), launch.layout.capacity().queries);
    cpu_.pool->run(tasks, [&](int64_t task, int) {
      int64_t query = task;
      for (int32_t sequence = 0; sequence < *work.sequence_count; ++sequence) {
        const AttentionSequence& place = work.sequences[sequence];
        for (; query < place.queries; query += tasks) body(sequence, place, static_cast<int32_t>(query));
        query -= place.queries;
      }
    });
  }

  AttentionSpec spec_;
  Paging paging_;
  AttentionTiling tiling_;
  CpuContext cpu_;
};

}  // namespace

std::unique_ptr<AttentionKernels> make_cpu_attention(const AttentionSpec& spec,
                                                     const AttentionOptions& options, const CpuContext& cpu) {
  return std::make_unique<CpuAttention>(spec, options, cpu);
}

}  // namespace infer_dist::kernels
