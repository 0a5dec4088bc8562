#pragma once

#include <cstdint>

#include "core/base/host_device.h"

// Logits processing: the biases, penalties and grammar masks that change a row of logits before sampling. The
// host derives them from the sequence's tokens for every step, so the device keeps no history.

namespace infer_dist {

// The change to one token's logit. A row has at most one edit for each token.
struct LogitEdit {
  static constexpr int32_t unseen = -1;

  int32_t token = 0;
  // Added to the logit. Minus infinity bans the token. The result is clamped to a value above that of masked
  // tokens, so a banned token can still win if the mask allows only banned tokens.
  float bias = 0;
  int32_t count = unseen;  // occurrences in the sequence's output; 0 if the token is only in the prompt

  bool operator==(const LogitEdit&) const = default;
};

// The edits and the mask of one logit row.
struct ProcessedRow {
  static constexpr int32_t no_mask = -1;

  int32_t first_edit = 0;
  int32_t edit_count = 0;
  int32_t mask = no_mask;  // the offset of the row's TokenMask in the step's masks, in words

  INFER_DIST_HOST_DEVICE_INLINE bool changes_logits() const { return edit_count > 0 || mask != no_mask; }
};

// The start of a step's logits processing buffer on the device. After it come a ProcessedRow for each logit
// row, then the edits, and then the words of the masks.
struct LogitsProcessingHeader {
  int32_t row_count = 0;
  int32_t edit_count = 0;

  INFER_DIST_HOST_DEVICE_INLINE const ProcessedRow* rows() const {
    return reinterpret_cast<const ProcessedRow*>(this + 1);
  }
  INFER_DIST_HOST_DEVICE_INLINE const LogitEdit* edits() const {
    return reinterpret_cast<const LogitEdit*>(rows() + row_count);
  }
  INFER_DIST_HOST_DEVICE_INLINE const uint32_t* masks() const {
    return reinterpret_cast<const uint32_t*>(edits() + edit_count);
  }
};

}  // namespace infer_dist
