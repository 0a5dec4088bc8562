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

namespace infer_dist::weights {

// The largest size or offset that a header or an index may state, so that adding two cannot overflow.
constexpr int64_t max_stored_size = (int64_t{1} << 62) - 1;

// A model on disk: its tensors, and its documents (config, tokenizer and chat template). docs/checkpoints.md
// describes the formats.
class Checkpoint : public WeightSource {
 public:
  const std::filesystem::path& path() const { return path_; }
  std::string description() const override { return path_.string(); }

  // The contents of one of `document_names`, such as "config.json", if the model has it.
  std::optional<std::string> document(std::string_view name) const;
  const Documents& documents() const { return documents_; }

  // All tensors, sorted by name, except those of a type that DType lacks.
  std::vector<TensorInfo> tensors() const;
  // The names of the tensors that `tensors` leaves out. `find` throws an InputError for them.
  std::vector<std::string> unsupported_tensors() const;

  const TensorInfo* find(std::string_view name) const final;
  void read(const TensorInfo& tensor, Range rows, Range columns, void* destination) const final;

  // A content hash of 32 hexadecimal digits. It covers every byte of the documents and tensors, but not the
  // path or the sharding. An HDF5 checkpoint stores it. For a Hugging Face folder, each call reads the whole
  // model.
  virtual std::string identity() const = 0;
  // The older form of the identity, which job records of version 2 hold. It is needed to resume those jobs.
  virtual std::string identity_in_record_v2() const { return identity(); }
  // A cheap stand-in for `identity`, which reads no tensor. Equal fingerprints imply equal identities, but
  // two copies of one model may have different fingerprints.
  virtual std::string fingerprint() const { return identity(); }

 protected:
  Checkpoint(std::filesystem::path path, Documents documents);

  void add_tensor(const TensorInfo& tensor);
  void add_unsupported_tensor(const std::string& name, const std::string& type);

  // Reads a block of the tensor's matrix, densely and row-major. `read` has checked that the block is inside
  // the tensor and not empty, and it adds the tensor's name to an InputError.
  virtual void read_block(const TensorInfo& tensor, Range rows, Range columns,
                          std::byte* destination) const = 0;

 private:
  std::filesystem::path path_;
  Documents documents_;
  std::map<std::string, TensorInfo, std::less<>> tensors_;
  std::map<std::string, std::string, std::less<>> unsupported_types_;  // by tensor name
};

// Opens an HDF5 checkpoint (its folder or its model.h5) or a Hugging Face folder with safetensors files.
std::unique_ptr<Checkpoint> open_checkpoint(const std::filesystem::path& path);

// Opens only a model's documents, for callers that need no weights. `path` is a folder of either kind, a
// model.h5 or a config file.
std::unique_ptr<Checkpoint> open_documents_only(const std::filesystem::path& path);

}  // namespace infer_dist::weights
