#pragma once

#include <cstdint>

#include "frontend/result_line.h"

namespace infer_dist {

// Where a job's results go. They arrive as they finish, and end up in input order.
class ResultSink {
 public:
  virtual ~ResultSink() = default;

  // Announces a request, in input order. False when an earlier run has left its result.
  virtual bool expect(int64_t line) = 0;
  virtual void put(ResultLine result) = 0;
  // False while further requests should wait for the ones that are running.
  virtual bool has_room() const = 0;
  // Called after every step, and now and then while the input is silent.
  virtual void flush() = 0;
  // Called once, when every request has its result.
  virtual void finish(const InputDigest& input) = 0;

  // Those of earlier runs included.
  virtual const JobCounts& counts() const = 0;
};

}  // namespace infer_dist
