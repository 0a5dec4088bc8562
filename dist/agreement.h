#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/program/communicator.h"

// Small exchanges over a group that works on host memory.

namespace infer_dist {

// Every rank's text, by rank.
std::vector<std::string> gather_texts(Communicator& group, std::string_view text);

// The root's text; the other ranks' is ignored.
std::string broadcast_text(Communicator& group, std::string text, int root);

// A failure that every rank throws alike, so that all can shut down in order and one can report it.
class SharedFailure : public Error {
 public:
  SharedFailure(std::string_view message, bool bad_input) : Error("{}", message), bad_input_(bad_input) {}

  // Whether the cause was an InputError.
  bool bad_input() const { return bad_input_; }

 private:
  bool bad_input_;
};

// Runs `task`, which must make no collective call, on each rank. If it throws on any, all throw a
// SharedFailure with the cause on the lowest such rank, and that rank's name unless all failed alike.
void run_together(Communicator& group, const std::function<void()>& task);

// The same for a task that only the first rank has.
void run_on_first(Communicator& group, const std::function<void()>& task);

// Its message, in plain words where the standard library has none.
std::string cause_of(const std::exception& error);

// "rank 3 on node17"
std::string name_rank(int rank);

}  // namespace infer_dist
