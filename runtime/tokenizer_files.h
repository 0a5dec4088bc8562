#pragma once

#include <optional>
#include <string>

#include "core/program/communicator.h"
#include "runtime/config/config.h"
#include "weights/formats/documents.h"

namespace infer_dist::runtime {

// The files of the tokenizer and the chat template that --tokenizer names.
struct TokenizerFiles {
  std::string given_name;
  weights::Documents documents;

  // A content hash, for a job's record.
  std::string hash() const;
};

// Collective. Returns nothing if the model's own tokenizer is to be used. Only rank 0 downloads and reads the
// files, and it sends them to the others.
std::optional<TokenizerFiles> open_other_tokenizer(Communicator& world, const ModelConfig& config);

}  // namespace infer_dist::runtime
