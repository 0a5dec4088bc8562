#include "core/ops/sample.h"

#include "core/ops/candidates.h"
#include "core/ops/step_inputs.h"
#include "core/passes/partition.h"

namespace infer_dist::op {
namespace {

TensorType results_type() { return record_type<RowResult>(symbol::logit_rows); }

template <typename Record>
bool is_from_all_ranks(const TensorType& gathered) {
  return gathered == record_type<Record>({symbol::logit_rows, gathered.rows().factor});
}

// Checks the inputs that several sampling ops share, skipping those that this op lacks.
template <typename Named>
void expect_sampling_inputs(const Named& in, [[maybe_unused]] int64_t tokens) {
  const StepInputs<TensorType> step = step_input_types();
  if constexpr (requires { in.logits; }) {
    expect(in.logits.dtype == DType::float32 && in.logits.rows() == symbol::logit_rows &&
               in.logits.columns() >= tokens,
           "logits must be float32, with R rows and a column for each token of the vocabulary");
  }
  if constexpr (requires { in.positions; })
    expect(in.positions == integer_per(symbol::tokens), "positions must be int32[T, 1]");
  if constexpr (requires { in.slots; })
    expect(in.slots == slots_type(), "slots must have a Slot record in each row");
  if constexpr (requires { in.logits_processing; })
    expect(in.logits_processing == step.logits_processing,
           "logits_processing must be the step's input of that name");
  expect(in.counts == step.counts && in.rows == step.rows,
         "counts and rows must be the step's counts and logit rows");
}

OutputType updated_results(const InputType& results) {
  expect(results == results_type(),
         "results must be the results so far, with a RowResult for each logit row");
  return in_place(results);
}

}  // namespace

ProcessLogits::Outputs<OutputType> ProcessLogits::infer(const Inputs<InputType>& in) const {
  expect_sampling_inputs(in, tokens.size());
  return {in_place(in.logits), in.logits};
}

// Normally each rank processes its shard of the logits. Under --reproducible (`p.gathers()`) the logits are
// all-gathered first, since a softmax over shards would be a sum across ranks.
void ProcessLogits::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  Inputs<ValueId> local{p.local(in.logits), p.replicated(in.counts), p.replicated(in.rows),
                        p.replicated(in.logits_processing)};
  if (p.is_sharded(in.logits) && !p.gathers()) {
    const Sharding sharding = p.sharding(in.logits);
    return p.emit(ProcessLogits{shard_of(sharding.axis, tokens.size(), p.parallel()).range}, local, sharding);
  }
  // The all-gather goes into the main section: every step needs it, but most skip the process_logits section.
  p.graph().enter_section(main_section);
  local.logits = p.padded(in.logits);
  p.graph().enter_section(sampling_section::process_logits);
  p.emit(*this, local, Sharding{});
}

Sample::Outputs<OutputType> Sample::infer(const Inputs<InputType>& in) const {
  expect_sampling_inputs(in, vocabulary);
  return {in.results ? updated_results(in.results) : results_type()};
}

// With sharded logits, the ranks exchange candidate tokens instead of all-gathering the logits
// (core/ops/candidates.h). The second and third exchanges get sections of their own, which a step runs only
// if one of its rows needs them.
void Sample::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  const ValueId positions = p.replicated(in.positions);
  const ValueId slots = p.replicated(in.slots);
  const ValueId counts = p.replicated(in.counts);
  const ValueId rows = p.replicated(in.rows);
  ValueId results = p.replicated(in.results);
  if (p.parallel().size > 1 && p.is_sharded(in.logits)) {
    Graph& graph = p.graph();
    const std::string& node = p.node_name();
    const ValueId shard = p.local(in.logits);
    const Range tokens = shard_of(p.sharding(in.logits).axis, vocabulary, p.parallel()).range;
    const ValueId proposals =
        graph.apply(node + ".propose", ProposeTokens{tokens}, {shard, positions, counts, rows});
    const auto chosen =
        graph.add(node + ".choose", ChooseTokens{tokens},
                  {shard, positions, slots, p.all_gather(node + ".proposals", proposals), counts, rows});

    graph.enter_section(sampling_section::nucleus);
    results =
        graph.apply(node + ".nucleus", ChooseInNucleus{},
                    {p.all_gather(node + ".tallies", chosen.tallies), slots, chosen.results, counts, rows});
    graph.enter_section(sampling_section::whole_rows);
  }
  p.emit(*this, {p.padded(in.logits), positions, slots, counts, rows, results}, Sharding{});
}

std::string Sample::attributes() const { return fmt::format("vocabulary={}", vocabulary); }

Rescore::Outputs<OutputType> Rescore::infer(const Inputs<InputType>& in) const {
  expect_sampling_inputs(in, vocabulary);
  return {updated_results(in.results)};
}

void Rescore::partition(Partitioner& p, const Inputs<ValueId>& in) const {
  p.emit(*this,
         {p.padded(in.logits), p.replicated(in.results), p.replicated(in.counts), p.replicated(in.rows),
          p.replicated(in.logits_processing)},
         Sharding{});
}

ProposeTokens::Outputs<OutputType> ProposeTokens::infer(const Inputs<InputType>& in) const {
  expect_sampling_inputs(in, tokens.size());
  return {record_type<Proposal>(symbol::logit_rows)};
}

void ProposeTokens::partition(Partitioner& p, const Inputs<ValueId>&) const {
  p.refuse("it is sharded already");
}

std::string ProposeTokens::attributes() const {
  return fmt::format("tokens={}:{}", tokens.begin, tokens.end);
}

ChooseTokens::Outputs<OutputType> ChooseTokens::infer(const Inputs<InputType>& in) const {
  expect_sampling_inputs(in, tokens.size());
  expect(is_from_all_ranks<Proposal>(in.proposals),
         "proposals must be all-gathered, with R Proposal records from each rank");
  return {results_type(), record_type<Tally>(symbol::logit_rows)};
}

void ChooseTokens::partition(Partitioner& p, const Inputs<ValueId>&) const {
  p.refuse("it is sharded already");
}

ChooseInNucleus::Outputs<OutputType> ChooseInNucleus::infer(const Inputs<InputType>& in) const {
  expect_sampling_inputs(in, 0);
  expect(is_from_all_ranks<Tally>(in.tallies),
         "tallies must be all-gathered, with R Tally records from each rank");
  return {updated_results(in.results)};
}

void ChooseInNucleus::partition(Partitioner& p, const Inputs<ValueId>&) const {
  p.refuse("it is sharded already");
}

}  // namespace infer_dist::op
