#include "dist/nccl_group.h"

#include <nccl.h>

#include <array>
#include <cstdlib>

#include "dist/agreement.h"

namespace infer_dist {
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

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Communicator& host_group, cudaStream_t stream)
      : rank_(host_group.rank()), size_(host_group.size()), stream_(stream) {
    ncclUniqueId id{};
    run_on_first(host_group, [&] { check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId"); });
    host_group.broadcast(&id, sizeof id, DType::uint8, 0);
    check_nccl(ncclCommInitRank(&group_, size_, id, rank_), "ncclCommInitRank");
  }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator() override {
    if (ncclCommDestroy(group_) != ncclSuccess)
      static_cast<void>(std::fputs("warning: ncclCommDestroy failed\n", stderr));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void all_reduce(const void* input, void* output, int64_t count, DType dtype, Reduction reduction) override {
    constexpr std::array operations = {ncclSum, ncclProd, ncclMin, ncclMax, ncclAvg};
    check_nccl(ncclAllReduce(input, output, count, nccl_type(dtype),
                             operations.at(static_cast<size_t>(reduction)), group_, stream_),
               "ncclAllReduce");
  }

  void all_gather(const void* input, void* output, int64_t count, DType dtype) override {
    check_nccl(ncclAllGather(input, output, count, nccl_type(dtype), group_, stream_), "ncclAllGather");
  }

  void broadcast(void* buffer, int64_t count, DType dtype, int root) override {
    check_nccl(ncclBroadcast(buffer, buffer, count, nccl_type(dtype), root, group_, stream_),
               "ncclBroadcast");
  }

 private:
  int rank_;
  int size_;
  cudaStream_t stream_;
  ncclComm_t group_ = nullptr;
};

void set_variable(const char* name, const std::string& value, bool overwrite) {
  if (setenv(name, value.c_str(), overwrite ? 1 : 0) != 0) throw Error("cannot set {}", name);
}

}  // namespace

std::unique_ptr<Communicator> make_nccl_group(Communicator& host_group, void* stream) {
  return std::make_unique<NcclCommunicator>(host_group, static_cast<cudaStream_t>(stream));
}

void let_nccl_share_gpus(int rank, bool single_host) {
  set_variable("NCCL_HOSTID", fmt::format("infer_dist-rank-{}", rank), true);
  if (single_host) set_variable("NCCL_SOCKET_IFNAME", "lo", false);
}

}  // namespace infer_dist
