#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "core/program/backend.h"
#include "core/program/communicator.h"

namespace infer_dist::dist {

// A test's body, which runs on each rank. `backend` allocates the kind of memory that `group` works on.
using RankTask = std::function<void(Communicator& group, Backend& backend)>;

// A communicator implementation to test, with at most four ranks.
struct GroupCase {
  std::string name;
  std::function<void(const RankTask&)> on_each_rank;
  bool captured = false;  // collectives are recorded in a graph and replayed

  friend std::ostream& operator<<(std::ostream& out, const GroupCase& group) { return out << group.name; }
};

// The tests that every communicator must pass.
class Collectives : public testing::TestWithParam<GroupCase> {};

// The tests of dist/agreement.h, for communicators on host memory.
class Agreement : public testing::TestWithParam<GroupCase> {};

}  // namespace infer_dist::dist
