#include "core/ops/tensor/rules.h"

#include "core/passes/partition.h"

namespace infer_dist::op {

void replicate_node(Partitioner& p) { p.replicate(); }

}  // namespace infer_dist::op
