#include "engine/execute/executor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/error.h"
#include "core/base/nvtx_range.h"
#include "core/ops/candidates.h"
#include "kernels/attention/decoder_op.h"

namespace infer_dist {
namespace {

std::vector<AttentionPlanner> make_planners(const RankPlan& plan, const Backend& backend) {
  std::vector<AttentionPlanner> planners;
  for (const Node* node : plan.planned_attentions()) {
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
  const int64_t logits_processing_bytes =
      device_results_ != nullptr ? StepPacker::logits_processing_capacity(limits_) : 0;
  if (logits_processing_bytes > 0) device_logits_processing_ = backend.allocate(logits_processing_bytes);
  for (int32_t i = 0; i < limits_.steps_in_flight; ++i) {
    flights_.push_back({backend.allocate_staging(step_bytes),
                        backend.allocate_staging(int64_t{sizeof(StepCounts)} + logits_processing_bytes),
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
    Replay& replay = replays_.emplace_back();
    replay.step = backend_.capture([this, bucket] { program_.run(launch_of(bucket)); });
    if (device_results_ != nullptr)
      replay.processed_sampling = backend_.capture([this, bucket] { run_processed_sampling(bucket); });
  }
}

Launch Executor::launch_of(const Bucket& bucket) {
  Launch launch{bucket, packer_.view(bucket, device_step_.get())};
  launch.step.logits_processing =
      reinterpret_cast<const LogitsProcessingHeader*>(device_logits_processing_.get());
  return launch;
}

void Executor::run_processed_sampling(const Bucket& bucket) {
  for (const ProgramPart part : {ProgramPart::logits_processing, ProgramPart::proposals})
    program_.run_part(part, launch_of(bucket));
}

void Executor::run_empty(const Bucket& bucket) {
  Flight& flight = next_flight();
  backend_.upload(device_step_.get(), flight.step.get(), packer_.pack({}, bucket, false, flight.step.get()));
  program_.run(launch_of(bucket));
  program_.run_part(ProgramPart::logits_processing, launch_of(bucket));
  flight.done->record();
  flight.done->wait();
}

BucketSet::Choice Executor::upload(const Step& step, bool sample) {
  const NvtxRange range("pack");
  if (steps_in_flight() == limits_.steps_in_flight || held_) throw Error("a step was submitted out of turn");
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
  return {launch_of(choice.bucket), choice.replay >= 0};
}

// Every rank has the same rows, and so makes the same exchanges.
void Executor::finish_step(std::span<const StepRow> rows, const Bucket& bucket,
                           const LogitsProcessing& logits_processing) {
  for (const auto& [exchange, part] :
       {std::pair(Exchange::tallies, ProgramPart::tallies), {Exchange::logits, ProgramPart::logits}}) {
    if (std::ranges::find(rows, exchange, settling_exchange) != rows.end())
      program_.run_part(part, launch_of(bucket));
  }
  for (size_t row = 0; row < logits_processing.rows.size(); ++row) {
    if (!needs_rescoring(rows[row], logits_processing.rows[row])) continue;
    program_.run_part(ProgramPart::rescoring, launch_of(bucket));
    break;
  }
  Flight& flight = next_flight();
  flight.rows = device_results_ != nullptr ? std::ssize(rows) : 0;
  if (flight.rows > 0)
    backend_.download(flight.results.get(), device_results_, flight.rows * int64_t{sizeof(RowResult)});
  flight.done->record();
  ++submitted_;
}

void Executor::submit(const Step& step) {
  const bool plain = step.logits_processing && step.logits_processing->rows.empty();
  const BucketSet::Choice choice = upload(step, plain);
  const NvtxRange range("launch");
  if (choice.replay >= 0) {
    replays_[choice.replay].step();
    ++replayed_steps_;
  } else {
    program_.run(launch_of(choice.bucket));
  }
  if (watcher_) watcher_(step);
  if (plain) return finish_step(step.rows, choice.bucket, {});
  held_ = {choice, step.rows};
  if (step.logits_processing) process_logits(*step.logits_processing);
}

void Executor::process_logits(const LogitsProcessing& logits_processing) {
  const NvtxRange range("process_logits");
  if (!held_) throw Error("logits_processing was submitted without its forward pass");
  if (!logits_processing.rows.empty() && logits_processing.rows.size() != held_->rows.size())
    throw Error("{} rows cannot process_logits {} logit rows", logits_processing.rows.size(),
                held_->rows.size());
  const Held held = *std::exchange(held_, std::nullopt);
  const Bucket& bucket = held.choice.bucket;
  if (device_results_ == nullptr) return finish_step(held.rows, bucket, {});

  // The first upload may not have read the staged step yet, so its new counts need a place of their own.
  Flight& flight = next_flight();
  StepCounts counts;
  std::memcpy(&counts, flight.step.get(), sizeof counts);
  counts.sampled_rows = counts.logit_rows;
  std::memcpy(flight.logits_processing.get(), &counts, sizeof counts);
  backend_.upload(device_step_.get(), flight.logits_processing.get(), sizeof counts);
  if (logits_processing.rows.empty()) {
    program_.run_part(ProgramPart::proposals, launch_of(bucket));
  } else {
    const std::span staged(flight.logits_processing.get() + sizeof counts,
                           StepPacker::logits_processing_capacity(limits_));
    backend_.upload(device_logits_processing_.get(), staged.data(),
                    StepPacker::pack(logits_processing, staged));
    if (held.choice.replay >= 0) {
      replays_[held.choice.replay].processed_sampling();
    } else {
      run_processed_sampling(bucket);
    }
  }
  finish_step(held.rows, bucket, logits_processing);
}

std::span<const RowResult> Executor::collect() {
  if (steps_in_flight() == 0) throw Error("there is no step to collect");
  const Flight& flight = flights_[collected_++ % std::ssize(flights_)];
  const NvtxRange range("wait");
  flight.done->wait();
  return {reinterpret_cast<const RowResult*>(flight.results.get()), static_cast<size_t>(flight.rows)};
}

}  // namespace infer_dist
