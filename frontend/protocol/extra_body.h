#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "frontend/protocol/request.h"

namespace infer_dist {

// A body whose `extra_body` has been merged into it, as OpenAI's client does before it sends one. Members of
// `extra_body` win. Scripts that write batch files often pass the client's arguments on unmerged.
class MergedBody {
 public:
  // `given` has an `extra_body`. Throws RequestError.
  explicit MergedBody(const RequestBody& given);

  RequestBody body() const { return {fields_, text_, url_}; }

 private:
  nlohmann::json fields_;
  std::string text_;
  std::string_view url_;
};

}  // namespace infer_dist
