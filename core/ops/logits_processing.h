#pragma once

#include <cstdint>

#include "core/base/host_device.h"

// Logits processing: the biases, penalties and grammar masks that change a row before its draw. The host
// derives them from the sequence's tokens for every step, so the device keeps no history.

namespace infer_dist {

// The change to one token's logit. A row has at most one edit for each token.
struct LogitEdit {
  static constexpr int32_t unseen = -1;

  int32_t token = 0;
  float bias = 0;          // minus infinity bans the token, unless the mask allows only banned tokens
  int32_t count = unseen;  // how often the output has the token; 0 if only the prompt has it

  bool operator==(const LogitEdit&) const = default;
};

struct ProcessedRow {
  static constexpr int32_t no_mask = -1;

  int32_t first_edit = 0;
  int32_t edit_count = 0;
  int32_t mask = no_mask;  // the index of its first word among the step's masks; see TokenMask

  INFER_DIST_SHARED bool changes_logits() const { return edit_count > 0 || mask != no_mask; }
};

// Begins a step's logits processing on the device. A ProcessedRow for each logit row follows it, then the
// edits, and then the words of the masks.
struct LogitsProcessingHeader {
  int32_t row_count = 0;
  int32_t edit_count = 0;

  INFER_DIST_SHARED const ProcessedRow* rows() const {
    return reinterpret_cast<const ProcessedRow*>(this + 1);
  }
  INFER_DIST_SHARED const LogitEdit* edits() const {
    return reinterpret_cast<const LogitEdit*>(rows() + row_count);
  }
  INFER_DIST_SHARED const uint32_t* masks() const {
    return reinterpret_cast<const uint32_t*>(edits() + edit_count);
  }
};

}  // namespace infer_dist
