#pragma once

#include <cstdint>

#include "core/base/host_device.h"

// What changes a row's logits before the draw: biases, penalties and a grammar's mask. The host works it out
// from the sequence's tokens, so the device remembers nothing.

namespace infer_dist {

// A row has at most one for each token.
struct LogitEdit {
  static constexpr int32_t unseen = -1;

  int32_t token = 0;
  float bias = 0;          // minus infinity bans the token, unless a mask leaves only such ones
  int32_t count = unseen;  // in the output; 0 if only the prompt has the token

  bool operator==(const LogitEdit&) const = default;
};

struct ProcessedRow {
  static constexpr int32_t no_mask = -1;

  int32_t first_edit = 0;
  int32_t edit_count = 0;
  int32_t mask = no_mask;  // its first word; see TokenMask

  INFER_DIST_SHARED bool changes_logits() const { return edit_count > 0 || mask != no_mask; }
};

// One run of bytes on the device: this, an entry for each logit row, the edits and the masks' words.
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
