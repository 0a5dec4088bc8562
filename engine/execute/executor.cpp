#include "engine/execute/executor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/error.h"
#include "core/base/nvtx_range.h"
#include "core/ops/candidates.h"
#include "core/ops/sample.h"
#include "core/ops/step_inputs.h"
#include "kernels/attention/decoder_op.h"

namespace infer_dist::engine {
namespace {

std::vector<NamedPlanner> make_planners(const RankPlan& plan, const Backend& backend) {
  std::vector<NamedPlanner> planners;
  for (const NodeOf<op::Attention>& node : plan.planned_attentions()) {
    const AttentionShape& shape = node.op.shape;
    const DType dtype = plan.graph().type(node.in.q).dtype;
    planners.push_back({plan.graph().value(node.in.plan).name,
                        kernels::AttentionPlanner(kernels::attention_spec(shape, dtype),
                                                  backend.attention_tiling(shape, dtype))});
  }
  return planners;
}

}  // namespace

Executor::Executor(const RankPlan& plan, Backend& backend, Execution execution, Buffer collectives)
    : plan_(plan),
      limits_(plan.limits()),
      backend_(backend),
      execution_(execution),
      buckets_(limits_),
      packer_(make_planners(plan, backend), limits_),
      program_(plan.graph(), plan.order(), plan.memory(), backend, std::move(collectives)),
      device_results_(program_.operand(plan.graph().find_output(results_output)).data) {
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
    std::vector<Sizes> sizes;
    for (const Bucket& bucket : buckets_.all()) sizes.push_back(sizes_of(bucket, plan_.memory().bounds));
    program_.bind(sizes, groups);
  }
  if (execution_ == Execution::exact) return;
  const NvtxRange range("capture");
  // cuBLASLt and NCCL initialise themselves in their first calls, which should not happen inside a capture.
  run_empty(buckets_.replayed().front());
  if (execution_ == Execution::eager) return;
  for (const Bucket& bucket : buckets_.replayed()) {
    Replay& replay = replays_.emplace_back();
    replay.step = backend_.capture([this, bucket] { run_step(bucket); });
    if (device_results_ != nullptr)
      replay.processed_sampling = backend_.capture([this, bucket] { run_processed_sampling(bucket); });
  }
}

Launch Executor::launch_of(const Bucket& bucket) {
  const std::map<std::string, int64_t> offsets = packer_.input_offsets(bucket);
  input_addresses_.clear();
  for (const ValueId input : plan_.graph().inputs()) {
    const std::string& name = plan_.graph().value(input).name;
    input_addresses_.push_back(name == step_input_names.logits_processing
                                   ? device_logits_processing_.get()
                                   : device_step_.get() + offsets.at(name));
  }
  return {sizes_of(bucket, plan_.memory().bounds), input_addresses_};
}

void Executor::run_section(const char* section, const Bucket& bucket) {
  program_.run(section, launch_of(bucket));
}

void Executor::run_step(const Bucket& bucket, const Program::Observer& observer) {
  const Launch launch = launch_of(bucket);
  program_.run(main_section, launch, observer);
  program_.run(sampling_section::draw, launch, observer);
}

void Executor::run_processed_sampling(const Bucket& bucket) {
  run_section(sampling_section::process_logits, bucket);
  run_section(sampling_section::draw, bucket);
}

void Executor::run_empty(const Bucket& bucket) {
  Flight& flight = next_flight();
  backend_.upload(device_step_.get(), flight.step.get(), packer_.pack({}, bucket, false, flight.step.get()));
  run_step(bucket);
  run_section(sampling_section::process_logits, bucket);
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

BucketSet::Choice Executor::upload_only(const Step& step) { return upload(step, true); }

// Launches the graph's sampling sections that only some steps need, and the download. Every rank has the same
// rows, so all of them launch the same collectives.
void Executor::finish_step(std::span<const StepRow> rows, const Bucket& bucket,
                           const LogitsProcessing& logits_processing) {
  const auto needs = [&](Exchange exchange) {
    return std::ranges::count(rows, exchange, settling_exchange) > 0;
  };
  // Top-p, a large top-k and token ranks need further all-gathers across the vocabulary's shards. Without
  // tensor parallelism, these two sections are empty.
  if (needs(Exchange::tallies)) run_section(sampling_section::nucleus, bucket);
  if (needs(Exchange::logits)) run_section(sampling_section::whole_rows, bucket);
  for (size_t row = 0; row < logits_processing.rows.size(); ++row) {
    if (!needs_rescoring(rows[row], logits_processing.rows[row])) continue;
    run_section(sampling_section::rescore, bucket);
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
    run_step(choice.bucket);
  }
  if (watcher_) watcher_(step);
  if (plain) return finish_step(step.rows, choice.bucket, {});
  held_ = {choice, step.rows};
  if (step.logits_processing) process_logits(*step.logits_processing);
}

void Executor::process_logits(const LogitsProcessing& logits_processing) {
  const NvtxRange range("process_logits");
  if (!held_) throw Error("logits processing was submitted without its forward pass");
  if (!logits_processing.rows.empty() && logits_processing.rows.size() != held_->rows.size())
    throw Error("logits processing has {} rows, and its step {}", logits_processing.rows.size(),
                held_->rows.size());
  const Held held = *std::exchange(held_, std::nullopt);
  const Bucket& bucket = held.choice.bucket;
  if (device_results_ == nullptr) return finish_step(held.rows, bucket, {});

  // Upload the StepCounts again, now with `sampled_rows` set. The step's first upload may still be reading
  // its staging buffer, so the new counts are staged in another buffer.
  Flight& flight = next_flight();
  StepCounts counts;
  std::memcpy(&counts, flight.step.get(), sizeof counts);
  counts.sampled_rows = counts.logit_rows;
  std::memcpy(flight.logits_processing.get(), &counts, sizeof counts);
  backend_.upload(device_step_.get(), flight.logits_processing.get(), sizeof counts);
  if (logits_processing.rows.empty()) {
    run_section(sampling_section::draw, bucket);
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

}  // namespace infer_dist::engine
