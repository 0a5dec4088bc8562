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

// Parses one line of a job's input: its id, its metadata, and the batch envelope around the request body.

namespace infer_dist::frontend {

// A table's row that cannot be rendered becomes a line with this one member, which holds the reason.
constexpr std::string_view row_error_member = "template_error";

// The identity of a request, which its result repeats.
struct RequestLabel {
  int64_t line = 0;
  int64_t position = 0;  // index among the input's non-blank lines
  std::string custom_id;
  std::string metadata;  // JSON text; empty when there is none
  uint64_t hash = 0;     // of the line's text and custom_id; the result's ids are made from it
};

// One input line, in OpenAI's batch format or as a bare body. Construction never fails: even a line that is
// not JSON gets a label, and its error is thrown by `request`.
class RequestLine {
 public:
  // The line's text must stay valid until `request` has been called.
  explicit RequestLine(const InputLine& line);
  ~RequestLine();

  const RequestLabel& label() const { return label_; }
  // True if the line is valid JSON and gives its own id. Only such ids are checked for duplicates, so that a
  // line number that stands in for a missing id is never reported as a duplicate of another request's id.
  bool claims_id() const { return claims_id_; }

  // The limit that the line itself gives, if any. It needs no model.
  std::optional<int64_t> max_tokens() const;

  // Checks and tokenises the body, or throws RequestError.
  CompletionRequest request(const ModelContext& context, engine::GeneratorLimits limits) const;
  // The names of the members that `request` ignores as columns of the user's own.
  std::vector<std::string> unknown_fields() const;

 private:
  void read(std::string_view text);
  void read_endpoint();

  RequestLabel label_;
  bool claims_id_ = false;
  std::optional<RequestError> error_;
  std::unique_ptr<const nlohmann::json> object_;
  const nlohmann::json* body_ = nullptr;  // points at or into `object_`; null if the line has an error
  std::string_view body_text_;
  std::string_view url_;
};

}  // namespace infer_dist::frontend
