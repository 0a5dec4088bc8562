#include "dist/mpi_group.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <list>
#include <thread>

#include "core/base/error.h"
#include "dist/host_reduce.h"

namespace infer_dist::dist {
namespace {

constexpr int transfer_tag = 0;
constexpr int message_tag = 1;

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
  switch (dtype) {
    case DType::float32: return MPI_FLOAT;
    case DType::float16:
    case DType::bfloat16: return MPI_UINT16_T;
    case DType::int32: return MPI_INT32_T;
    case DType::uint8: return MPI_UINT8_T;
    default: throw Error("a collective cannot carry {}", name_of(dtype));
  }
}

// Calls `is_done` until it returns true. MPI's own waits spin, which would cost an idle server a core for
// each rank. This one spins for as long as a decode step may take. It then sleeps between looks, each time
// for 2% of the time waited so far, and at most 2 ms.
void wait_until(const auto& is_done) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!is_done()) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited > 20ms) std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 50, 2ms));
  }
}

bool is_complete(MPI_Request& request) {
  int done = 0;
  check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
  return done != 0;
}

class MpiCommunicator final : public HostGroup, public Watched {
 public:
  MpiCommunicator(MPI_Comm group, Activity* activity) : Watched(activity), group_(group) {
    check_mpi(MPI_Comm_set_errhandler(group_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check_mpi(MPI_Comm_rank(group_, &rank_), "MPI_Comm_rank");
    check_mpi(MPI_Comm_size(group_, &size_), "MPI_Comm_size");
  }
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;
  ~MpiCommunicator() override {
    if (group_ != MPI_COMM_WORLD && MPI_Comm_free(&group_) != MPI_SUCCESS)
      static_cast<void>(std::fputs("warning: MPI_Comm_free failed\n", stderr));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_reduce(const void* input, void* output, int64_t count, DType dtype, Reduction reduction) override {
    if (size_of(dtype) == 4 && reduction != Reduction::mean) {
      const std::array<MPI_Op, 4> operations = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
      const ActivityScope waiting(activity(), ActivityKind::peers);
      check_mpi(MPI_Allreduce(input == output ? MPI_IN_PLACE : input, output, mpi_count(count),
                              mpi_type(dtype), operations.at(static_cast<size_t>(reduction)), group_),
                "MPI_Allreduce");
      return;
    }
    // MPI can reduce neither 16-bit floats nor by a mean, so gather all inputs and reduce them here.
    const int64_t bytes = count * size_of(dtype);
    std::vector<std::byte> gathered(bytes * size_);
    all_gather(input, gathered.data(), count, dtype);
    std::vector<const void*> inputs(size_);
    for (int other = 0; other < size_; ++other) inputs[other] = gathered.data() + other * bytes;
    reduce_on_host(inputs, output, count, dtype, reduction);
  }

  void all_gather(const void* input, void* output, int64_t count, DType dtype) override {
    const bool in_place = input == static_cast<std::byte*>(output) + rank_ * count * size_of(dtype);
    const ActivityScope waiting(activity(), ActivityKind::peers);
    check_mpi(MPI_Allgather(in_place && count > 0 ? MPI_IN_PLACE : input, mpi_count(count), mpi_type(dtype),
                            output, mpi_count(count), mpi_type(dtype), group_),
              "MPI_Allgather");
  }

  void broadcast(void* buffer, int64_t count, DType dtype, int root) override {
    const ActivityScope waiting(activity(), ActivityKind::peers);
    if (count != 1) {
      check_mpi(MPI_Bcast(buffer, mpi_count(count), mpi_type(dtype), root, group_), "MPI_Bcast");
      return;
    }
    // One element is the length that precedes a message, which an idle rank may await for hours. Longer
    // broadcasts advance only while a rank is inside MPI, so they must not sleep.
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(MPI_Ibcast(buffer, 1, mpi_type(dtype), root, group_, &request), "MPI_Ibcast");
    wait_until([&] { return is_complete(request); });
  }

  void send(const void* buffer, int64_t count, DType dtype, int to) override {
    const ActivityScope waiting(activity(), ActivityKind::peers);
    check_mpi(MPI_Send(buffer, mpi_count(count), mpi_type(dtype), to, transfer_tag, group_), "MPI_Send");
  }

  void receive(void* buffer, int64_t count, DType dtype, int from) override {
    const ActivityScope waiting(activity(), ActivityKind::peers);
    check_mpi(
        MPI_Recv(buffer, mpi_count(count), mpi_type(dtype), from, transfer_tag, group_, MPI_STATUS_IGNORE),
        "MPI_Recv");
  }

  std::unique_ptr<HostGroup> split(int colour, int key) override {
    const ActivityScope waiting(activity(), ActivityKind::peers);
    MPI_Comm part = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split(group_, colour, key, &part), "MPI_Comm_split");
    return std::make_unique<MpiCommunicator>(part, activity());
  }

  void post(std::string message, int to) override {
    posted_.remove_if([](Posted& earlier) { return is_complete(earlier.request); });
    Posted& posted = posted_.emplace_back(Posted{std::move(message)});
    check_mpi(MPI_Isend(posted.bytes.data(), mpi_count(std::ssize(posted.bytes)), MPI_BYTE, to, message_tag,
                        group_, &posted.request),
              "MPI_Isend");
  }

  void flush() override {
    const ActivityScope waiting(activity(), ActivityKind::peers);
    for (; !posted_.empty(); posted_.pop_front())
      check_mpi(MPI_Wait(&posted_.front().request, MPI_STATUS_IGNORE), "MPI_Wait");
  }

  std::string take(int from) override {
    const ActivityScope waiting(activity(), ActivityKind::peers);
    std::optional<std::string> message;
    wait_until([&] { return (message = poll(from)).has_value(); });
    return std::move(message).value_or("");
  }

  std::optional<std::string> poll(int from) override {
    // MPI_Improbe may check for a match before it makes progress, and then only a second call sees a new
    // message.
    for (int look = 0; look < 2; ++look) {
      int found = 0;
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status;
      check_mpi(MPI_Improbe(from, message_tag, group_, &found, &message, &status), "MPI_Improbe");
      if (found != 0) return read_matched(message, status);
    }
    return std::nullopt;
  }

 private:
  struct Posted {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  static std::string read_matched(MPI_Message message, const MPI_Status& status) {
    int count = 0;
    check_mpi(MPI_Get_count(&status, MPI_BYTE, &count), "MPI_Get_count");
    std::string bytes(count, '\0');
    check_mpi(MPI_Mrecv(bytes.data(), count, MPI_BYTE, &message, MPI_STATUS_IGNORE), "MPI_Mrecv");
    return bytes;
  }

  MPI_Comm group_;
  int rank_ = 0;
  int size_ = 0;
  // The pending MPI_Isends. MPI reads a buffer until its send completes, and a list never moves its elements.
  std::list<Posted> posted_;
};

}  // namespace

std::unique_ptr<HostGroup> make_mpi_world(Activity* activity) {
  int size = 0;
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
  return std::make_unique<MpiCommunicator>(MPI_COMM_WORLD, size > 1 ? activity : nullptr);
}

std::unique_ptr<HostGroup> duplicate_mpi_group(MpiHandle communicator, Activity* activity) {
  MPI_Comm given = MPI_Comm_f2c(communicator.fortran);
  if (given == MPI_COMM_NULL) throw InputError("the MPI communicator is MPI_COMM_NULL");
  int size = 0;
  check_mpi(MPI_Comm_size(given, &size), "MPI_Comm_size");
  MPI_Comm own = MPI_COMM_NULL;
  check_mpi(MPI_Comm_dup(given, &own), "MPI_Comm_dup");
  return std::make_unique<MpiCommunicator>(own, size > 1 ? activity : nullptr);
}

}  // namespace infer_dist::dist
