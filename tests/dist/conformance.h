#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "core/program/backend.h"
#include "core/program/communicator.h"

namespace infer_dist {

// `backend` has the memory that `group` works on.
using RankTask = std::function<void(Communicator& group, Backend& backend)>;

// A kind of group, of at most four ranks.
struct GroupCase {
  std::string name;
  std::function<void(const RankTask&)> on_each_rank;
  bool captured = false;  // collectives are recorded in a graph and replayed

  friend std::ostream& operator<<(std::ostream& out, const GroupCase& group) { return out << group.name; }
};

// What every communicator must do.
class Collectives : public testing::TestWithParam<GroupCase> {};

// What is built on those that work on host memory.
class Agreement : public testing::TestWithParam<GroupCase> {};

}  // namespace infer_dist
