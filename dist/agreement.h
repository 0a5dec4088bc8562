#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/program/communicator.h"

// Collectives for control messages, and for agreeing on whether a phase of start-up has failed. All ranks of
// `group` must make the same call, and the group must work on host memory.

namespace infer_dist::dist {

// All-gathers strings of any lengths. The result is indexed by rank.
std::vector<std::string> gather_texts(Communicator& group, std::string_view text);

// All-gathers one 64-bit number from each rank. `all_reduce` does not support int64, so callers take the sum
// or the minimum of the result themselves.
std::vector<int64_t> gather_counts(Communicator& group, int64_t count);

// Broadcasts the root's `text`. On the other ranks, that argument is ignored.
std::string broadcast_text(Communicator& group, std::string text, int root);

// An error that every rank throws at the same point, so that all can shut down cleanly and only one prints
// it.
class SharedFailure : public Error {
 public:
  SharedFailure(std::string_view message, bool bad_input) : Error("{}", message), bad_input_(bad_input) {}

  // Whether the cause was an InputError.
  bool bad_input() const { return bad_input_; }

 private:
  bool bad_input_;
};

// Runs `task` on each rank. If it throws on any, every rank throws a SharedFailure with the error of the
// lowest failed rank. The message names that rank unless all failed in the same way. `task` must not call a
// collective of `group`, since a rank that has failed would never join it.
void run_together(Communicator& group, const std::function<void()>& task);

// Like `run_together`, but only rank 0 runs `task`.
void run_on_first(Communicator& group, const std::function<void()>& task);

// The exception's message, with plain words in place of "std::bad_alloc".
std::string cause_of(const std::exception& error);

// Names the calling process for a message, as in "rank 3 on node17".
std::string name_rank(int rank);

}  // namespace infer_dist::dist
