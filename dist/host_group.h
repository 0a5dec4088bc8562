#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/program/communicator.h"

namespace infer_dist::dist {

// A communicator on host memory, which also carries point-to-point messages of any length. Messages from one
// sender arrive in order, and never mix with the data of `send` and `receive`. Only one thread at a time may
// use a group, but different groups may be used concurrently.
class HostGroup : public Communicator {
 public:
  // A collective like MPI_Comm_split: ranks with the same `colour` form a new group, ordered by `key`.
  virtual std::unique_ptr<HostGroup> split(int colour, int key) = 0;

  // Sends without waiting for the receiver, like MPI_Isend. MPI may have no progress thread, so a long
  // message may be transferred only while this rank is inside a call of this or another group.
  virtual void post(std::string message, int to) = 0;
  // Waits until all posted messages have left this rank. Call it before destroying the group.
  virtual void flush() = 0;
  // Waits for the next message from that rank.
  virtual std::string take(int from) = 0;
  // Returns the next message if it has begun to arrive, and then waits for the rest of it.
  virtual std::optional<std::string> poll(int from) = 0;
};

}  // namespace infer_dist::dist
