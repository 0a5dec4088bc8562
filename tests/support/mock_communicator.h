#pragma once

#include <gmock/gmock.h>

#include "core/program/communicator.h"

namespace infer_dist {

// A rank whose collectives can be expected. They go on to `real`, a rank of a thread group, so data moves
// and, as with NCCL, all ranks have to make the same calls with equal counts.
class MockCommunicator : public Communicator {
 public:
  explicit MockCommunicator(Communicator& real) : real_(real) {
    ON_CALL(*this, all_reduce).WillByDefault(testing::Invoke(&real, &Communicator::all_reduce));
    ON_CALL(*this, all_gather).WillByDefault(testing::Invoke(&real, &Communicator::all_gather));
    ON_CALL(*this, broadcast).WillByDefault(testing::Invoke(&real, &Communicator::broadcast));
    ON_CALL(*this, send).WillByDefault(testing::Invoke(&real, &Communicator::send));
    ON_CALL(*this, receive).WillByDefault(testing::Invoke(&real, &Communicator::receive));
  }

  int rank() const override { return real_.rank(); }
  int size() const override { return real_.size(); }

  MOCK_METHOD(void, all_reduce, (const void*, void*, int64_t, DType, Reduction), (override));
  MOCK_METHOD(void, all_gather, (const void*, void*, int64_t, DType), (override));
  MOCK_METHOD(void, broadcast, (void*, int64_t, DType, int), (override));
  MOCK_METHOD(void, send, (const void*, int64_t, DType, int), (override));
  MOCK_METHOD(void, receive, (void*, int64_t, DType, int), (override));

 private:
  Communicator& real_;
};

}  // namespace infer_dist
