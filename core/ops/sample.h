#pragma once

#include "core/base/range.h"
#include "core/ir/op_rules.h"

// The ops that turn logits into results. Logits are [R, at least the tokens] in float32, and further columns
// are padding. `counts`, `rows` and `logits_processing` are the step's inputs, and `results` is [R,
// RowResult].

namespace infer_dist {

// The sections that follow a decoder's forward pass, in order. Only `draw` runs in every step. With sharded
// logits, `draw`, `nucleus` and `whole_rows` are the three exchanges of core/ops/candidates.h; otherwise the
// last two of them are empty.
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
  Range tokens;  // whose logits the first columns are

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
    T raw_logits;  // a copy from before, of the rows that need rescoring
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
};

// Samples or scores a token in each row. A sampled token also goes to its slot, or 0 if the logits are not
// finite.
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
    T results;  // optional, from ChooseInNucleus. Only the rows that candidates cannot settle are then filled
                // in.
  };
  template <typename T>
  struct Outputs {
    T results;
  };

  Outputs<OutputType> infer(const Inputs<InputType>& in) const;
  void partition(Partitioner& p, const Inputs<ValueId>& in) const;
  std::string attributes() const;
};

// Replaces the log-probabilities of processed rows by those of the raw logits.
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

// Partitioning a Sample adds the next three ops. The first lists the candidates in a rank's shard of the
// logits.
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

// Settles the rows that the proposals suffice for, and tallies this shard's probability mass for those with
// top-p.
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

// Settles the rows with top-p.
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
