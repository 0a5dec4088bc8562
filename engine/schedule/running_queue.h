#pragma once

#include <memory>
#include <vector>

#include "engine/schedule/sequence.h"

namespace infer_dist::engine {

// The sequences that hold a slot, oldest first. One that has finished or must restart stays here until its
// steps have retired, because the device still uses its slot and pages.
class RunningQueue {
 public:
  bool empty() const { return sequences_.empty(); }
  int64_t size() const { return std::ssize(sequences_); }
  auto begin() const { return sequences_.begin(); }
  auto end() const { return sequences_.end(); }

  // The sequences that can go into the next step of a pipeline of `stages`, oldest first and without drafts.
  std::vector<StepCandidate> ready(int32_t stages) const;

  void push(std::unique_ptr<Sequence> sequence) { sequences_.push_back(std::move(sequence)); }
  std::unique_ptr<Sequence> take_newest();
  // Removes the sequences that cannot continue and have no step in flight, and returns them, oldest first.
  std::vector<std::unique_ptr<Sequence>> take_stopped();

 private:
  std::vector<std::unique_ptr<Sequence>> sequences_;
};

}  // namespace infer_dist::engine
