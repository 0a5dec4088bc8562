#pragma once

#include <memory>
#include <optional>
#include <string>

#include "dist/host_group.h"
#include "dist/mpi_group.h"

namespace infer_dist::dist {

class Watchdog;

// The process's membership in the job: its ranks and its watchdog. Use it from the thread that made it.
class World {
 public:
  // Without `communicator`: starts MPI if a launcher started this process, and ends it on destruction, which
  // MPI allows only once in a process. Without a launcher, the world has one rank and MPI is left alone.
  //
  // With `communicator`: the job is its ranks. The caller starts MPI, with MPI_THREAD_MULTIPLE, and ends it.
  explicit World(std::optional<MpiHandle> communicator = std::nullopt);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  HostGroup& ranks() const { return *ranks_; }

  // The watchdog ends the job when one rank fails, and carries stop requests to rank 0.
  Watchdog& watchdog() const { return *watchdog_; }

 private:
  bool owns_mpi_;
  std::unique_ptr<Watchdog> watchdog_;
  std::unique_ptr<HostGroup> ranks_;
};

// Whether mpirun or srun started this process. Without a launcher, MPI_Init would start a daemon, which is
// slow and fails inside some SLURM steps.
bool started_by_launcher();
// Starts MPI with MPI_THREAD_MULTIPLE.
void start_mpi();
// Throws an InputError unless MPI is running with MPI_THREAD_MULTIPLE.
void require_running_mpi();

std::string host_name();

// The name and version of the MPI library that is loaded.
std::string mpi_version();

}  // namespace infer_dist::dist
