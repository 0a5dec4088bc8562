#include "engine/executor.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/nvtx_range.h"
#include "kernels/attention/decoder_op.h"

namespace infer_dist {
namespace {

std::vector<AttentionPlanner> make_planners(const RankPlan& plan, const Backend& backend) {
  std::vector<AttentionPlanner> planners;
  for (const Node* node : plan.cache_groups()) {
    const AttentionShape& shape = std::get<op::Attention>(node->op).shape;
    const DType dtype = plan.graph().value(node->inputs[0]).type.dtype;
    planners.emplace_back(attention_spec(shape, dtype), backend.attention_tiling(shape, dtype));
  }
  return planners;
}

const void* results_of(const Graph& graph, const Program& program) {
  const Node& last = graph.node(graph.value(graph.result()).producer);
  return std::holds_alternative<op::Send>(last.op) ? nullptr : program.operand(graph.result()).data;
}

}  // namespace

Executor::Executor(const RankPlan& plan, Backend& backend, Execution execution, Buffer collectives)
    : limits_(plan.limits()),
      backend_(backend),
      execution_(execution),
      buckets_(limits_),
      packer_(make_planners(plan, backend), limits_),
      program_(plan.graph(), plan.order(), plan.memory(), backend, std::move(collectives)),
      device_results_(results_of(plan.graph(), program_)) {
  const Bucket most_decodes{limits_.max_sequences, limits_.max_sequences, limits_.max_sequences, true};
  const int64_t step_bytes = std::max(packer_.capacity(buckets_.largest()), packer_.capacity(most_decodes));
  device_step_ = backend.allocate(step_bytes);
  for (int32_t i = 0; i < limits_.steps_in_flight; ++i) {
    flights_.push_back({backend.allocate_staging(step_bytes), backend.allocate_staging(step_bytes),
                        backend.allocate_staging(limits_.max_logit_rows * int64_t{sizeof(RowResult)}), 0,
                        backend.make_event()});
  }
}

void Executor::start(const Groups& groups) {
  {
    const NvtxRange range("bind");
    program_.bind(buckets_.all(), groups);
  }
  if (execution_ == Execution::exact) return;
  const NvtxRange range("capture");
  // Libraries set themselves up in their first calls, which is better done outside a capture.
  run_empty(buckets_.replayed().front());
  if (execution_ == Execution::eager) return;
  for (const Bucket& bucket : buckets_.replayed()) {
    replays_.push_back(backend_.capture(
        [this, bucket] { program_.run({bucket, packer_.view(bucket, device_step_.get())}); }));
  }
}

void Executor::run_empty(const Bucket& bucket) {
  Flight& flight = next_flight();
  backend_.upload(device_step_.get(), flight.step.get(), packer_.pack({}, bucket, false, flight.step.get()));
  program_.run({bucket, packer_.view(bucket, device_step_.get())});
  flight.done->record();
  flight.done->wait();
}

BucketSet::Choice Executor::upload(const Step& step, bool sample) {
  const NvtxRange range("pack");
  if (steps_in_flight() == limits_.steps_in_flight || awaiting_sampling_)
    throw Error("a step was submitted out of turn");
  if (step.sequences.empty() || std::ssize(step.sequences) > limits_.max_sequences ||
      std::ssize(step.token_ids) > limits_.max_tokens || std::ssize(step.rows) > limits_.max_logit_rows) {
    throw Error("a step is empty or exceeds the engine's limits");
  }
  BucketSet::Choice choice =
      execution_ == Execution::exact ? BucketSet::Choice{BucketSet::exact(step)} : buckets_.padded(step);
  if (execution_ != Execution::replay) choice.replay = -1;
  std::byte* staged = next_flight().step.get();
  backend_.upload(device_step_.get(), staged, packer_.pack(step, choice.bucket, sample, staged));
  return choice;
}

Executor::Rehearsal Executor::rehearse(const Step& step) {
  const BucketSet::Choice choice = upload(step, true);
  return {{choice.bucket, packer_.view(choice.bucket, device_step_.get())}, choice.replay >= 0};
}

Bucket Executor::launch(const Step& step, bool sample) {
  const BucketSet::Choice choice = upload(step, sample);
  const NvtxRange range("launch");
  if (choice.replay >= 0) {
    replays_[choice.replay]();
    ++replayed_steps_;
  } else {
    program_.run({choice.bucket, packer_.view(choice.bucket, device_step_.get())});
  }
  if (watcher_) watcher_(step);
  return choice.bucket;
}

// Every rank has the same rows, and so makes the same exchanges.
void Executor::finish_step(std::span<const StepRow> rows, const Bucket& bucket) {
  for (const Exchange later : {Exchange::tallies, Exchange::logits}) {
    if (std::ranges::find(rows, later, settling_exchange) != rows.end())
      program_.run_sampling(later, {bucket, packer_.view(bucket, device_step_.get())});
  }
  Flight& flight = next_flight();
  flight.rows = device_results_ != nullptr ? std::ssize(rows) : 0;
  if (flight.rows > 0)
    backend_.download(flight.results.get(), device_results_, flight.rows * int64_t{sizeof(RowResult)});
  flight.done->record();
  ++submitted_;
}

void Executor::submit(const Step& step) { finish_step(step.rows, launch(step, true)); }

void Executor::submit_forward(const Step& step) { awaiting_sampling_ = launch(step, false); }

void Executor::submit_sampling(std::span<const StepRow> rows) {
  if (!awaiting_sampling_) throw Error("sampling was submitted without its forward pass");
  const Bucket bucket = *std::exchange(awaiting_sampling_, std::nullopt);
  // The first upload may not have read the staged step yet, so the changed bytes need a place of their own.
  Flight& flight = next_flight();
  std::copy_n(flight.step.get(), sizeof(StepCounts), flight.late_rows.get());
  backend_.upload(device_step_.get(), flight.late_rows.get(),
                  StepPacker::pack_sampling(rows, flight.late_rows.get()));
  program_.run_sampling(Exchange::proposals, {bucket, packer_.view(bucket, device_step_.get())});
  finish_step(rows, bucket);
}

std::span<const RowResult> Executor::collect() {
  if (steps_in_flight() == 0) throw Error("there is no step to collect");
  const Flight& flight = flights_[collected_++ % std::ssize(flights_)];
  const NvtxRange range("wait");
  flight.done->wait();
  return {reinterpret_cast<const RowResult*>(flight.results.get()), static_cast<size_t>(flight.rows)};
}

}  // namespace infer_dist
