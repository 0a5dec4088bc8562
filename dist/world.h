#pragma once

#include <memory>
#include <string>

#include "dist/host_group.h"

namespace infer_dist {

class Watchdog;

// The process's membership in the job: it starts and ends MPI, and owns the watchdog. A process has one
// World, and uses it from the thread that made it.
class World {
 public:
  // Starts MPI if a launcher started this process. Otherwise the world has one rank and MPI is left alone.
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  HostGroup& ranks() const { return *ranks_; }

  // The watchdog ends the job when one rank fails, and carries stop requests to rank 0.
  Watchdog& watchdog() const { return *watchdog_; }

 private:
  bool uses_mpi_;
  std::unique_ptr<Watchdog> watchdog_;
  std::unique_ptr<HostGroup> ranks_;
};

std::string host_name();

// The name and version of the MPI library that is loaded.
std::string mpi_version();

}  // namespace infer_dist
