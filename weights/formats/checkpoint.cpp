#include "weights/formats/checkpoint.h"

#include "core/base/error.h"
#include "core/base/format.h"
#include "weights/loader/blocks.h"

namespace infer_dist::weights {

Checkpoint::Checkpoint(std::filesystem::path path, Documents documents)
    : path_(std::move(path)), documents_(std::move(documents)) {}

void Checkpoint::add_tensor(const TensorInfo& tensor) { tensors_.emplace(tensor.name, tensor); }

void Checkpoint::add_unsupported_tensor(const std::string& name, const std::string& type) {
  unsupported_types_.emplace(name, type);
}

std::optional<std::string> Checkpoint::document(std::string_view name) const {
  const auto found = documents_.find(name);
  if (found == documents_.end()) return std::nullopt;
  return found->second;
}

std::vector<TensorInfo> Checkpoint::tensors() const {
  std::vector<TensorInfo> tensors;
  tensors.reserve(tensors_.size());
  for (const auto& [name, tensor] : tensors_) tensors.push_back(tensor);
  return tensors;
}

std::vector<std::string> Checkpoint::unsupported_tensors() const {
  std::vector<std::string> names;
  names.reserve(unsupported_types_.size());
  for (const auto& [name, type] : unsupported_types_) names.push_back(name);
  return names;
}

const TensorInfo* Checkpoint::find(std::string_view name) const {
  if (const auto found = tensors_.find(name); found != tensors_.end()) return &found->second;
  if (const auto found = unsupported_types_.find(name); found != unsupported_types_.end()) {
    throw InputError("{}: tensor {} is of type {}, which is not supported", description(), quote(name),
                     quote(found->second));
  }
  return nullptr;
}

void Checkpoint::read(const TensorInfo& tensor, Range rows, Range columns, void* destination) const {
  const TensorInfo* stored = find(tensor.name);
  if (stored == nullptr) throw InputError("{} has no tensor {}", description(), quote(tensor.name));
  require_block_inside(*stored, rows, columns);
  if (rows.empty() || columns.empty()) return;
  try {
    read_block(*stored, rows, columns, static_cast<std::byte*>(destination));
  } catch (const InputError& error) {
    throw InputError("cannot read tensor {}: {}", quote(tensor.name), error.what());
  }
}

}  // namespace infer_dist::weights
