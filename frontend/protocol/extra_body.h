#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "frontend/protocol/request.h"

namespace infer_dist::frontend {

// A request body with its `extra_body` merged in, as OpenAI's client does before sending. Members of
// `extra_body` win. Scripts that write batch files often copy the client's arguments without merging them.
class MergedBody {
 public:
  // `given` must have an `extra_body`. Throws RequestError.
  explicit MergedBody(const RequestBody& given);

  RequestBody body() const { return {fields_, text_, url_}; }

 private:
  nlohmann::json fields_;
  std::string text_;
  std::string_view url_;
};

}  // namespace infer_dist::frontend
