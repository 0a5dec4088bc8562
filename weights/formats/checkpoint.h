#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/weight_source.h"
#include "weights/formats/documents.h"

namespace infer_dist {

// A model on disk: its tensors and the small files that describe it. See docs/checkpoints.md.
class Checkpoint : public WeightSource {
 public:
  const std::filesystem::path& path() const { return path_; }
  std::string description() const override { return path_.string(); }

  // The bytes of one of `document_names`, such as "config.json", if the model has it.
  std::optional<std::string> document(std::string_view name) const;
  const Documents& documents() const { return documents_; }

  // Sorted by name. Tensors of a type that DType lacks are left out.
  std::vector<TensorInfo> tensors() const;
  // The names of those that are left out. Asking `find` for one is an InputError.
  std::vector<std::string> unsupported_tensors() const;

  const TensorInfo* find(std::string_view name) const final;
  void read(const TensorInfo& tensor, Range rows, Range columns, void* destination) const final;

  // 32 hexadecimal digits that depend on every byte of the documents and tensors, but not on path or shard
  // count. An HDF5 checkpoint has it stored. A Hugging Face folder is read whole for it, at every call.
  virtual std::string identity() const = 0;
  // The identity as a job record of version 2 holds it. Resuming such a job compares this one.
  virtual std::string identity_in_record_v2() const { return identity(); }
  // Costs no reading. Equal fingerprints mean equal identities, but copies of a model may have different
  // ones.
  virtual std::string fingerprint() const { return identity(); }

 protected:
  Checkpoint(std::filesystem::path path, Documents documents);

  void add_tensor(const TensorInfo& tensor);
  void add_unsupported_tensor(const std::string& name, const std::string& type);

  // The block is inside the tensor and not empty. `read` adds the tensor's name to an InputError.
  virtual void read_block(const TensorInfo& tensor, Range rows, Range columns,
                          std::byte* destination) const = 0;

 private:
  std::filesystem::path path_;
  Documents documents_;
  std::map<std::string, TensorInfo, std::less<>> tensors_;
  std::map<std::string, std::string, std::less<>> unsupported_types_;  // by tensor
};

// Opens an HDF5 checkpoint (its folder or its model.h5) or a Hugging Face folder with safetensors files.
std::unique_ptr<Checkpoint> open_checkpoint(const std::filesystem::path& path);

// A checkpoint without tensors, from a folder of either kind or from a config file.
std::unique_ptr<Checkpoint> open_documents_only(const std::filesystem::path& path);

}  // namespace infer_dist
