#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/ir/evaluator.h"
#include "core/program/memory.h"

namespace infer_dist::engine {

// A model's folded constants in device memory. The plans for different input shapes compute most of them in
// the same way from the same weights, and then share one copy.
class ResidentConstants {
 public:
  struct Constant {
    Buffer memory;
    int64_t bytes = 0;
    std::vector<HostTensor> sources;  // kept alive, since the key has their addresses
  };

  ResidentConstants(Memory& memory, const Evaluator& evaluate) : memory_(memory), evaluate_(evaluate) {}

  // Evaluates and uploads a foldable value, unless it is there already. It stays for as long as a caller
  // holds it.
  std::shared_ptr<const Constant> place(const Graph& graph, ValueId id);
  // Forgets the constants that nobody holds, and returns the bytes of the others.
  int64_t prune();

 private:
  Memory& memory_;
  const Evaluator& evaluate_;
  std::map<std::string, std::weak_ptr<const Constant>> constants_;  // by the text of their computation
};

}  // namespace infer_dist::engine
