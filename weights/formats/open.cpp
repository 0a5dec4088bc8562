// Detects a checkpoint's format, HDF5 or safetensors, and explains what is wrong with a path that has
// neither.

#include "core/base/error.h"
#include "core/base/format.h"
#include "weights/formats/checkpoint.h"
#include "weights/formats/hdf5_checkpoint.h"
#include "weights/formats/identity.h"
#include "weights/formats/index.h"
#include "weights/formats/model_file.h"
#include "weights/formats/safetensors.h"
#include "weights/formats/safetensors_checkpoint.h"

namespace infer_dist::weights {
namespace {

class DocumentsOnly final : public Checkpoint {
 public:
  DocumentsOnly(const std::filesystem::path& path, Documents documents)
      : Checkpoint(path, std::move(documents)) {}

  std::string identity() const override { return identity_from_checksums(*this, {}); }

 private:
  void read_block(const TensorInfo& /*tensor*/, Range /*rows*/, Range /*columns*/,
                  std::byte* /*destination*/) const override {
    throw Error("{} was opened without its tensors", description());
  }
};

// Throws if the path does not exist.
bool names_a_folder(const std::filesystem::path& path) {
  std::error_code error;
  const bool folder = std::filesystem::is_directory(path, error);
  if (error) throw InputError("cannot open {}: {}", path.string(), error.message());
  return folder;
}

// transformers applies a PEFT adapter that it finds in a model's folder. Ignoring the adapter would silently
// give other results.
void refuse_adapter(const std::filesystem::path& folder) {
  if (!is_present(folder / "adapter_config.json")) return;
  throw InputError(
      "{} holds a PEFT adapter (adapter_config.json), and adapters are not supported. Merge it into its base "
      "model with peft's merge_and_unload(), and save that to a new folder",
      folder.string());
}

// What to tell the user if `file` holds weights in an unsupported format. Empty for any other file.
std::string_view foreign_format_advice(const std::filesystem::path& file) {
  const std::filesystem::path extension = file.extension();
  if (extension == ".gguf") return "GGUF files are not supported; use the model's safetensors release";
  if (file.filename().string().starts_with("pytorch_model") || extension == ".pth" || extension == ".pt") {
    return "PyTorch's pickle files are not supported; transformers' save_pretrained writes safetensors";
  }
  return {};
}

[[noreturn]] void explain_missing_weights(const std::filesystem::path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (is_shard_file_name(name)) {
      throw InputError("{} has shard files, but {} is missing", folder.string(), model_file_name);
    }
    if (name.ends_with(".safetensors")) {
      throw InputError("{} has {}, but neither {} nor {}", folder.string(), quote(name),
                       safetensors_file_name, safetensors_index_name);
    }
    if (const std::string_view advice = foreign_format_advice(name); !advice.empty()) {
      throw InputError("{} has its weights only as {}: {}", folder.string(), quote(name), advice);
    }
  }
  if (error) throw InputError("cannot open {}: {}", folder.string(), error.message());
  throw InputError("{} holds no weights: it has none of {}, {} and {}", folder.string(), model_file_name,
                   safetensors_file_name, safetensors_index_name);
}

}  // namespace

std::unique_ptr<Checkpoint> open_checkpoint(const std::filesystem::path& path) {
  if (!names_a_folder(path)) {
    if (path.filename() == model_file_name) return open_hdf5_checkpoint(path);
    const std::string_view advice = foreign_format_advice(path);
    throw InputError("cannot load {}: {}", path.string(),
                     advice.empty() ? "name the model's folder, not a file in it" : advice);
  }
  refuse_adapter(path);
  if (is_present(path / model_file_name)) return open_hdf5_checkpoint(path / model_file_name);
  if (is_present(path / safetensors_file_name) || is_present(path / safetensors_index_name)) {
    return open_safetensors_checkpoint(path);
  }
  explain_missing_weights(path);
}

std::unique_ptr<Checkpoint> open_documents_only(const std::filesystem::path& path) {
  const bool folder = names_a_folder(path);
  if (folder) refuse_adapter(path);
  const std::filesystem::path model_file = folder ? path / model_file_name : path;
  if (model_file.filename() == model_file_name && is_present(model_file)) {
    return std::make_unique<DocumentsOnly>(path, read_model_file(model_file).documents);
  }
  if (folder) return std::make_unique<DocumentsOnly>(path, read_documents(path));
  return std::make_unique<DocumentsOnly>(path, Documents{{"config.json", read_document(path)}});
}

}  // namespace infer_dist::weights
