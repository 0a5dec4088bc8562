#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dist/agreement.h"
#include "dist/world.h"
#include "runtime/config/config.h"

// How a process becomes a rank. Joining starts MPI, checks that all ranks have the same build and flags,
// starts the watchdog, and runs a self-test of the collectives.

namespace infer_dist::runtime {

// The part of a rank's settings that joining needs.
struct JoinSettings {
  ParallelConfig parallel;
  // Lets a process go on alone even though srun started several copies of it.
  bool may_run_alone = false;
  // Tells rank 0's watchdog whether the rank is blocked on one of the user's pipes, which does not count as a
  // stall. Standard output and standard error are always checked. May be empty.
  std::function<bool()> blocked_on_pipe;
};

// A rank's whole life, for a program that takes flags: it joins the others, runs `task`, and leaves.
//
// `read_flags` runs before MPI starts. An InputError from it is deferred until MPI is up, and then becomes a
// SharedFailure. Every SharedFailure is passed to `refused`, on all ranks and before MPI is finalised. Any
// other failure after MPI's start ends the job, as in `abort_on_lone_failure`.
void run_ranks(const std::vector<std::string>& arguments, const std::function<JoinSettings()>& read_flags,
               const std::function<void(const dist::World&)>& task,
               const std::function<void(const dist::World&, const dist::SharedFailure&)>& refused);

// Joins the ranks of `communicator`, or without one those that the launcher started. A wrong `config` is a
// SharedFailure.
std::unique_ptr<dist::World> join_world(const RuntimeConfig& config,
                                        std::optional<dist::MpiHandle> communicator);

// The same for ranks that have no RuntimeConfig yet.
std::unique_ptr<dist::World> join_world(const JoinSettings& settings,
                                        std::optional<dist::MpiHandle> communicator);

// Runs `task`. If it throws anything but a SharedFailure, prints the cause and ends all ranks with exit code
// 1, without unwinding further. The other ranks may be waiting in a collective, and then NCCL's destructor
// would hang.
void abort_on_lone_failure(const dist::World& world, const std::function<void()>& task);

// Whether `descriptor` is not ready for `event`, which is POLLIN or POLLOUT.
bool would_block(int descriptor, short event);

}  // namespace infer_dist::runtime
