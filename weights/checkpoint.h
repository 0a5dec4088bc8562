#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/weight_source.h"

namespace infer_dist {

// A model on disk: its tensors and the small files that describe it. See docs/checkpoints.md.
class Checkpoint : public WeightSource {
 public:
  // The bytes of one of `document_names` (weights/documents.h), such as "config.json", if the model has it.
  virtual std::optional<std::string> document(std::string_view name) const = 0;

  // Sorted by name. Tensors of a type that DType lacks are left out, and `find` refuses them.
  virtual std::vector<TensorInfo> tensors() const = 0;

  // 32 hexadecimal digits that depend on the documents and tensors, but not on path, format or shard count.
  // For a Hugging Face folder each call reads a few small samples of every tensor.
  virtual std::string identity() const = 0;
};

// Opens an HDF5 checkpoint (its folder or its model.h5) or a Hugging Face folder with safetensors files.
std::unique_ptr<Checkpoint> open_checkpoint(const std::filesystem::path& path);

// A checkpoint without tensors, from a folder of either kind or from a config file.
std::unique_ptr<Checkpoint> open_documents_only(const std::filesystem::path& path);

}  // namespace infer_dist
