#include "dist/nccl_group.h"

#include <dlfcn.h>
#include <nccl.h>

#include <array>
#include <cstdlib>

#include "dist/activity.h"
#include "dist/agreement.h"

namespace infer_dist::dist {
namespace {

void check_nccl(ncclResult_t status, const char* call) {
  if (status == ncclSuccess) return;
  throw Error("{} failed: {}. {}", call, ncclGetErrorString(status), ncclGetLastError(nullptr));
}

ncclDataType_t nccl_type(DType dtype) {
  switch (dtype) {
    case DType::float32: return ncclFloat32;
    case DType::float16: return ncclFloat16;
    case DType::bfloat16: return ncclBfloat16;
    case DType::int32: return ncclInt32;
    case DType::uint8: return ncclUint8;
    default: throw Error("a collective cannot carry {}", name_of(dtype));
  }
}

void warn_unless(bool succeeded, const char* call) {
  if (!succeeded) static_cast<void>(std::fprintf(stderr, "warning: %s failed\n", call));
}

// NCCL's window functions are looked up with dlsym, so that the program still builds and runs with an NCCL
// that lacks them.
struct WindowLibrary {
  static constexpr int symmetric = 0x01;  // NCCL_WIN_COLL_SYMMETRIC

  ncclResult_t (*register_memory)(ncclComm_t, void* memory, size_t bytes, void** window, int flags) = nullptr;
  ncclResult_t (*deregister)(ncclComm_t, void* window) = nullptr;
  ncclResult_t (*allocate)(void** memory, size_t bytes) = nullptr;
  ncclResult_t (*release)(void* memory) = nullptr;
};

int nccl_version_code() {
  int code = 0;
  check_nccl(ncclGetVersion(&code), "ncclGetVersion");
  return code;
}

WindowLibrary find_window_library() {
  if (!symmetric_kernels_wait(nccl_version_code()))
    throw Error("the symmetric kernels of NCCL {} can read stale data; use a version after 2.30.4",
                nccl_version());
  const auto find = []<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
    if (function == nullptr) throw Error("this NCCL has no {}; windows need version 2.27", name);
  };
  WindowLibrary library;
  find(library.register_memory, "ncclCommWindowRegister");
  find(library.deregister, "ncclCommWindowDeregister");
  find(library.allocate, "ncclMemAlloc");
  find(library.release, "ncclMemFree");
  return library;
}

class NcclCommunicator final : public NcclGroup {
 public:
  NcclCommunicator(Communicator& host_group, cudaStream_t stream)
      : host_group_(host_group), rank_(host_group.rank()), size_(host_group.size()), stream_(stream) {
    ncclUniqueId id{};
    run_on_first(host_group, [&] { check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId"); });
    host_group.broadcast(&id, sizeof id, DType::uint8, 0);
    const ActivityScope waiting(activity_, ActivityKind::peers);
    check_nccl(ncclCommInitRank(&group_, size_, id, rank_), "ncclCommInitRank");
  }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator() override {
    const ActivityScope waiting(activity_, ActivityKind::peers);
    warn_unless(ncclCommDestroy(group_) == ncclSuccess, "ncclCommDestroy");
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_reduce(const void* input, void* output, int64_t count, DType dtype, Reduction reduction) override {
    constexpr std::array operations = {ncclSum, ncclProd, ncclMin, ncclMax, ncclAvg};
    const ActivityScope launching(activity_, ActivityKind::device);
    check_nccl(ncclAllReduce(input, output, count, nccl_type(dtype),
                             operations.at(static_cast<size_t>(reduction)), group_, stream_),
               "ncclAllReduce");
  }

  void all_gather(const void* input, void* output, int64_t count, DType dtype) override {
    const ActivityScope launching(activity_, ActivityKind::device);
    check_nccl(ncclAllGather(input, output, count, nccl_type(dtype), group_, stream_), "ncclAllGather");
  }

  void broadcast(void* buffer, int64_t count, DType dtype, int root) override {
    const ActivityScope launching(activity_, ActivityKind::device);
    check_nccl(ncclBroadcast(buffer, buffer, count, nccl_type(dtype), root, group_, stream_),
               "ncclBroadcast");
  }

  void send(const void* buffer, int64_t count, DType dtype, int to) override {
    const ActivityScope launching(activity_, ActivityKind::device);
    check_nccl(ncclSend(buffer, count, nccl_type(dtype), to, group_, stream_), "ncclSend");
  }

  void receive(void* buffer, int64_t count, DType dtype, int from) override {
    const ActivityScope launching(activity_, ActivityKind::device);
    check_nccl(ncclRecv(buffer, count, nccl_type(dtype), from, group_, stream_), "ncclRecv");
  }

  Window make_symmetric_window(int64_t bytes) override {
    const ActivityScope waiting(activity_, ActivityKind::peers);
    WindowLibrary library;
    const auto allocate = [&](int64_t size) {
      library = find_window_library();
      void* memory = nullptr;
      check_nccl(library.allocate(&memory, size), "ncclMemAlloc");
      return Buffer(static_cast<std::byte*>(memory), [library](std::byte* data) {
        warn_unless(library.release(data) == ncclSuccess, "ncclMemFree");
      });
    };
    const auto register_memory = [&](std::byte* memory, int64_t size) {
      void* window = nullptr;
      check_nccl(library.register_memory(group_, memory, size, &window, WindowLibrary::symmetric),
                 "ncclCommWindowRegister");
      // When NCCL cannot make a window, it reports success and returns null.
      if (window == nullptr) throw Error("NCCL has no windows for these GPUs, or its settings turn them off");
      return std::shared_ptr<void>(window, [this, library](void* handle) {
        const ActivityScope deregistering(activity_, ActivityKind::peers);
        warn_unless(cudaStreamSynchronize(stream_) == cudaSuccess, "waiting for the last collectives");
        warn_unless(library.deregister(group_, handle) == ncclSuccess, "ncclCommWindowDeregister");
      });
    };
    return make_window(host_group_, bytes, {allocate, register_memory});
  }

 private:
  Communicator& host_group_;
  Activity* activity_ = activity_of(host_group_);
  int rank_;
  int size_;
  cudaStream_t stream_;
  ncclComm_t group_ = nullptr;
};

void set_variable(const char* name, const std::string& value, bool overwrite) {
  if (setenv(name, value.c_str(), overwrite ? 1 : 0) != 0) throw Error("cannot set {}", name);
}

}  // namespace

std::unique_ptr<NcclGroup> make_nccl_group(Communicator& host_group, void* stream) {
  return std::make_unique<NcclCommunicator>(host_group, static_cast<cudaStream_t>(stream));
}

void let_nccl_share_gpus(int rank, bool single_host) {
  set_variable("NCCL_HOSTID", fmt::format("infer_dist-rank-{}", rank), true);
  if (single_host) set_variable("NCCL_SOCKET_IFNAME", "lo", false);
}

std::string nccl_version() {
  const int code = nccl_version_code();
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace infer_dist::dist
