#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "frontend/io/line_reader.h"
#include "frontend/protocol/request.h"
#include "frontend/protocol/request_error.h"

namespace infer_dist {

// What a result says about the request that it answers.
struct RequestLabel {
  int64_t line = 0;
  int64_t position = 0;  // as in InputLine
  std::string custom_id;
  std::string metadata;  // JSON text; empty when there is none
  uint64_t hash = 0;     // of the line and its custom_id; the result's ids show it
};

// One line of a job's input, in OpenAI's batch form or as a bare body. Any bytes have a label.
class RequestLine {
 public:
  // `request` needs the line's text to be still there.
  explicit RequestLine(const InputLine& line);
  ~RequestLine();

  const RequestLabel& label() const { return label_; }
  // True when the line is well formed and gives its own id. Only such ids have to be unique: a line
  // number that stands in for an id must not fail another request.
  bool claims_id() const { return claims_id_; }

  // Throws RequestError.
  CompletionRequest request(const ModelContext& context, GeneratorLimits limits) const;
  // The fields that `request` passes over.
  std::vector<std::string> unknown_fields() const;

 private:
  void read(std::string_view text);
  void read_endpoint();

  RequestLabel label_;
  bool claims_id_ = false;
  std::optional<RequestError> error_;
  std::unique_ptr<const nlohmann::json> object_;
  const nlohmann::json* body_ = nullptr;  // `object_` or a part of it; null with an error
  std::string_view body_text_;
  std::string_view url_;
};

}  // namespace infer_dist
