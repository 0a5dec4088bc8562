#include "dist/world.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "core/error.h"
#include "dist/host_reduce.h"
#include "dist/thread_group.h"
#include "dist/watchdog.h"

namespace infer_dist {
namespace {

void check_mpi(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  if (MPI_Error_string(status, text.data(), &length) != MPI_SUCCESS) length = 0;
  throw Error("{} failed with code {}: {}", call, status, std::string_view(text.data(), length));
}

int mpi_count(int64_t count) {
  if (count > INT_MAX) throw Error("MPI cannot move {} elements in one call", count);
  return static_cast<int>(count);
}

MPI_Datatype mpi_type(DType dtype) {
  if (dtype == DType::float32) return MPI_FLOAT;
  if (dtype == DType::int32) return MPI_INT32_T;
  return dtype == DType::uint8 ? MPI_UINT8_T : MPI_UINT16_T;
}

class MpiCommunicator final : public Communicator, public Watched {
 public:
  MpiCommunicator(MPI_Comm group, Activity* activity) : Watched(activity), group_(group) {
    check_mpi(MPI_Comm_set_errhandler(group_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check_mpi(MPI_Comm_rank(group_, &rank_), "MPI_Comm_rank");
    check_mpi(MPI_Comm_size(group_, &size_), "MPI_Comm_size");
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_reduce(const void* input, void* output, int64_t count, DType dtype, Reduction reduction) override {
    if (size_of(dtype) == 4 && reduction != Reduction::mean) {
      const std::array<MPI_Op, 4> operations = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
      const Doing waiting(activity(), Task::peers);
      check_mpi(MPI_Allreduce(input == output ? MPI_IN_PLACE : input, output, mpi_count(count),
                              mpi_type(dtype), operations.at(static_cast<size_t>(reduction)), group_),
                "MPI_Allreduce");
      return;
    }
    // MPI has neither 16-bit floats nor a mean.
    const int64_t bytes = count * size_of(dtype);
    std::vector<std::byte> gathered(bytes * size_);
    all_gather(input, gathered.data(), count, dtype);
    std::vector<const void*> inputs(size_);
    for (int other = 0; other < size_; ++other) inputs[other] = gathered.data() + other * bytes;
    reduce_on_host(inputs, output, count, dtype, reduction);
  }

  void all_gather(const void* input, void* output, int64_t count, DType dtype) override {
    const bool in_place = input == static_cast<std::byte*>(output) + rank_ * count * size_of(dtype);
    const Doing waiting(activity(), Task::peers);
    check_mpi(MPI_Allgather(in_place && count > 0 ? MPI_IN_PLACE : input, mpi_count(count), mpi_type(dtype),
                            output, mpi_count(count), mpi_type(dtype), group_),
              "MPI_Allgather");
  }

  void broadcast(void* buffer, int64_t count, DType dtype, int root) override {
    const Doing waiting(activity(), Task::peers);
    check_mpi(MPI_Bcast(buffer, mpi_count(count), mpi_type(dtype), root, group_), "MPI_Bcast");
  }

 private:
  MPI_Comm group_;
  int rank_ = 0;
  int size_ = 0;
};

// On its own, MPI_Init would start a daemon, which is slow and fails inside some SLURM steps.
bool started_by_launcher() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

World::World() : uses_mpi_(started_by_launcher()), watchdog_(std::make_unique<Watchdog>()) {
  if (!uses_mpi_) {
    ranks_ = std::move(make_thread_group(1)[0]);
    return;
  }
  int provided = 0;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
    throw Error("MPI failed to start");
  if (provided < MPI_THREAD_FUNNELED) throw Error("this MPI library allows no threads");
  int size = 0;
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
  ranks_ = std::make_unique<MpiCommunicator>(MPI_COMM_WORLD, size > 1 ? &watchdog_->activity() : nullptr);
}

World::~World() {
  watchdog_->announce_leaving();
  const Doing waiting(&watchdog_->activity(), Task::peers);
  if (uses_mpi_ && MPI_Finalize() != MPI_SUCCESS)
    static_cast<void>(std::fputs("warning: MPI_Finalize failed\n", stderr));
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (gethostname(name.data(), HOST_NAME_MAX) != 0) throw Error("cannot read this host's name");
  return name.data();
}

}  // namespace infer_dist
