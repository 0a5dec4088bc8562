#include "core/program/backend.h"

#include "core/base/error.h"

namespace infer_dist {

int64_t row_count(Dim rows, const Bucket& bucket) {
  switch (rows.extent) {
    case Extent::tokens: return rows.factor * bucket.tokens;
    case Extent::sequences: return rows.factor * bucket.sequences;
    case Extent::logit_rows: return rows.factor * bucket.logit_rows;
    case Extent::one: return rows.factor;
    case Extent::slots:
    case Extent::pages: break;
  }
  throw Error("a bucket does not say how many slots or pages there are");
}

}  // namespace infer_dist
