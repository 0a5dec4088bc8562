#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "core/base/dtype.h"

namespace infer_dist {

enum class Reduction { sum, product, min, max, mean };

// A group of ranks. All of them must make the same collective calls in the same order, with equal counts.
// NCCL's communicator takes device buffers, and works in stream order. The others take host buffers, and
// block. Elements are float32, float16, bfloat16, int32 or uint8.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // `output` may be `input`. The mean of integers is rounded toward zero.
  virtual void all_reduce(const void* input, void* output, int64_t count, DType dtype,
                          Reduction reduction) = 0;
  // `output` gets `count` elements from each rank, rank by rank.
  virtual void all_gather(const void* input, void* output, int64_t count, DType dtype) = 0;
  virtual void broadcast(void* buffer, int64_t count, DType dtype, int root) = 0;

  // Point to point, between two different ranks and with equal counts. A send may block until it has been
  // received.
  virtual void send(const void* buffer, int64_t count, DType dtype, int to) = 0;
  virtual void receive(void* buffer, int64_t count, DType dtype, int from) = 0;
};

// The communicators of a graph's collectives, by the group names in their attributes.
using Groups = std::map<std::string, Communicator*, std::less<>>;

constexpr auto tensor_group = "tensor";
constexpr auto pipeline_group = "pipeline";  // one rank of each stage, in order

}  // namespace infer_dist
