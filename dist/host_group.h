#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/program/communicator.h"

namespace infer_dist {

// A group that works on host memory. Besides, it carries messages of any length, which arrive in the order
// in which their sender posted them, and never mix with what `send` sends. A group is used from one thread
// at a time, but different groups from any.
class HostGroup : public Communicator {
 public:
  // On all ranks together. Those with the same `colour` form a group, in the order of their `key`s.
  virtual std::unique_ptr<HostGroup> split(int colour, int key) = 0;

  // Does not wait for the receiver. A long message may move only while this rank is inside a call of a group.
  virtual void post(std::string message, int to) = 0;
  // Waits until the posted messages need this rank no more. Call it before the group is destroyed.
  virtual void flush() = 0;
  // Waits for the next message.
  virtual std::string take(int from) = 0;
  // The next message, if it has begun to arrive.
  virtual std::optional<std::string> poll(int from) = 0;
};

}  // namespace infer_dist
