#pragma once

#include "core/base/range.h"
#include "core/ir/op_rules.h"

// The ops that turn logits into sampled tokens and log-probabilities. With R logit rows in a step, `logits`
// is float32 [R, vocabulary or its shard], possibly with padding columns, and `results` holds R RowResults.
// `counts`, `rows` and `logits_processing` are the step's inputs (core/ops/step_inputs.h), and `slots` is the
// sequences' state on the device (Slot in core/ops/step_data.h).

namespace infer_dist {

// The graph's sections (see Graph) that follow a decoder's forward pass, in order. Only `draw` runs in every
// step. With sharded logits, `draw`, `nucleus` and `whole_rows` hold the three exchanges of
// core/ops/candidates.h. With unsharded logits, `nucleus` and `whole_rows` are empty.
namespace sampling_section {
constexpr auto process_logits = "process_logits";
constexpr auto draw = "draw";
constexpr auto nucleus = "nucleus";
constexpr auto whole_rows = "whole_rows";
constexpr auto rescore = "rescore";
}  // namespace sampling_section

namespace op {

// Applies biases, penalties and grammar masks (core/ops/logits_processing.h).
struct ProcessLogits {
  static constexpr auto name = "process_logits";
  Range tokens;  // the token ids that the columns of `logits` stand for

  template <typename T>
  struct Inputs {
    T logits;
    T counts;
    T rows;
    T logits_processing;
  };
  template <typename T>
  struct Outputs {
    T logits;      // in place
    T raw_logits;  // the unprocessed logits, only of the rows that Rescore needs
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// Samples a token in each row, or scores the row's given token. A sampled token is also stored in its
// sequence's slot, for the next step. If the logits are not finite, token 0 is stored there.
struct Sample {
  static constexpr auto name = "sample";
  int32_t vocabulary = 0;

  template <typename T>
  struct Inputs {
    T logits;
    T positions;
    T slots;
    T counts;
    T rows;
    // Optional, from ChooseInNucleus. If it is given, only the rows that still lack a result are sampled.
    T results;
  };
  template <typename T>
  struct Outputs {
    T results;
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// Recomputes the log-probabilities of the rows that ProcessLogits has changed. Results must report those of
// the raw logits, but Sample saw only the processed ones, so this op reads ProcessLogits' raw copy.
struct Rescore {
  static constexpr auto name = "rescore";
  int32_t vocabulary = 0;

  template <typename T>
  struct Inputs {
    T logits;  // ProcessLogits' raw copy
    T results;
    T counts;
    T rows;
    T logits_processing;
  };
  template <typename T>
  using Outputs = Sample::Outputs<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// With a sharded vocabulary, Sample::partition adds the next three ops. This one lists the candidate tokens
// in the rank's shard of the logits.
struct ProposeTokens {
  static constexpr auto name = "propose_tokens";
  Range tokens;  // of the shard

  template <typename T>
  struct Inputs {
    T logits;
    T positions;
    T counts;
    T rows;
  };
  template <typename T>
  struct Outputs {
    T proposals;  // [R, Proposal]
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// Writes the result of each row that the ranks' proposals decide. For a row with top-p, it instead sums this
// shard's probability mass into a Tally.
struct ChooseTokens {
  static constexpr auto name = "choose_tokens";
  Range tokens;  // of the shard

  template <typename T>
  struct Inputs {
    T logits;
    T positions;
    T slots;
    T proposals;  // [ranks * R, Proposal]
    T counts;
    T rows;
  };
  template <typename T>
  struct Outputs {
    T results;
    T tallies;  // [R, Tally]
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// Writes the results of the rows with top-p, from all ranks' tallies.
struct ChooseInNucleus {
  static constexpr auto name = "choose_in_nucleus";

  template <typename T>
  struct Inputs {
    T tallies;  // [ranks * R, Tally]
    T slots;
    T results;
    T counts;
    T rows;
  };
  template <typename T>
  using Outputs = Sample::Outputs<T>;

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

}  // namespace op
}  // namespace infer_dist
