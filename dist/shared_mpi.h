#pragma once

#include <optional>
#include <vector>

#include "dist/mpi_group.h"

// MPI in a process where other code may use it too, as mpi4py does under Python. Whoever comes first starts
// MPI, and each World is made from a communicator.

namespace infer_dist::dist {

// Returns MPI_COMM_WORLD if MPI is running. Otherwise starts MPI first if a launcher started the process, and
// returns nothing if none did.
std::optional<MpiHandle> share_mpi_world();
// Ends MPI if `share_mpi_world` started it and it still runs. Call it on the same thread.
void end_shared_mpi();

// The members of `communicator`, as their ranks in MPI_COMM_WORLD.
std::vector<int> world_ranks_of(MpiHandle communicator);
// A barrier.
void await_members(MpiHandle communicator);

// Has MPI_Finalize begin by calling `callback`, which may still use MPI. It must not throw.
void call_before_mpi_ends(void (*callback)());

}  // namespace infer_dist::dist
