#pragma once

#include <onnx.pb.h>

#include <filesystem>
#include <map>
#include <optional>

#include "core/ir/host_tensor.h"

namespace infer_dist::models {

// Reads the tensors of one ONNX file. External data is mapped, not read, so a rank touches only the parts it
// needs.
class OnnxTensorReader {
 public:
  // `file` keeps the messages alive, whose bytes the tensors share. External data must lie in `folder` or
  // below it.
  OnnxTensorReader(std::shared_ptr<const void> file, std::optional<std::filesystem::path> folder)
      : file_(std::move(file)), folder_(std::move(folder)) {}

  HostTensor read(const onnx::TensorProto& tensor);

 private:
  struct Bytes {
    std::shared_ptr<const void> owner;
    std::string_view text;
  };

  Bytes external_bytes(const onnx::TensorProto& tensor, int64_t needed);
  const Bytes& mapped_file(const std::string& location);

  std::shared_ptr<const void> file_;
  std::optional<std::filesystem::path> folder_;
  std::map<std::string, Bytes> mapped_;
};

}  // namespace infer_dist::models
