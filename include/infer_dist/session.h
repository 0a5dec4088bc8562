#pragma once

#include <functional>
#include <string>
#include <vector>

// The engine inside another program; docs/library.md is its reference.

namespace infer_dist {

// A loaded model. Only the library implements it, and may give it more methods.
class Session {
 public:
  // Runs the requests together, and returns their results in the same order. Each is JSON, as in a line of a
  // job's input or output. A wrong request gets an error result. Calls must not overlap.
  virtual std::vector<std::string> complete(const std::vector<std::string>& requests) = 0;

 protected:
  ~Session() = default;
};

// Loads a model, calls `work` on the first rank, and unloads it. Under mpirun, every rank calls this once,
// with the same `flags`: those of a job, such as {"--model", "M", "--max-tokens", "64"}.
//
// Wrong flags or a model that cannot be loaded are a std::runtime_error on all ranks. What `work` throws
// comes out on the first. A failure of one device or rank ends every process with exit code 1.
void run_session(const std::vector<std::string>& flags, const std::function<void(Session&)>& work);

}  // namespace infer_dist
