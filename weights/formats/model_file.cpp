#include "weights/formats/model_file.h"

#include <array>

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"
#include "weights/formats/tiles.h"

namespace infer_dist::weights {
namespace {

constexpr std::string_view checkpoint_format_name = "infer_dist checkpoint";
constexpr int64_t checkpoint_format_version = 1;

bool has_format_mark(const Hdf5File& file) {
  return file.has_attribute("format") && file.text_attribute("format") == checkpoint_format_name;
}

std::string document_dataset_name(std::string_view name) { return "documents/" + escape_hdf5_name(name); }

std::string checksum_of_list(const std::vector<uint64_t>& checksums) {
  return checksum_text(
      {reinterpret_cast<const char*>(checksums.data()), checksums.size() * sizeof(uint64_t)});
}

void write_list(Hdf5File& file, const std::string& name, DType type, const void* data, int64_t count) {
  Hdf5Dataset dataset = file.create_dataset(name, type, std::array{count});
  if (count > 0) dataset.write(data);
}

class ModelFileReader {
 public:
  explicit ModelFileReader(const std::filesystem::path& path) : path_(path), file_(Hdf5File::open(path)) {}

  ModelFile read() {
    require_known_format();
    ModelFile model{.index = read_index()};
    for (const auto& [name, checksum] : model.index.document_checksums) {
      model.documents.emplace(name, read_text(document_dataset_name(name), checksum));
    }
    const Hdf5Dataset dataset = file_.open_dataset("checksums", DType::uint64);
    dataset.require_shape({model.index.tiles()});
    model.checksums.resize(model.index.tiles());
    dataset.read({0, model.index.tiles()}, model.checksums.data());
    if (checksum_of_list(model.checksums) != model.index.checksum_of_checksums) {
      damaged("checksums", "does not match its checksum");
    }
    return model;
  }

 private:
  void require_known_format() const {
    if (!has_format_mark(file_)) throw InputError("{} is not an infer_dist checkpoint", path_.string());
    const int64_t version = file_.integer_attribute("format_version");
    if (version != checkpoint_format_version) {
      throw InputError(
          "{} has format version {}, and this program reads version {}: use a newer infer_dist, or convert "
          "the model again",
          path_.string(), version, checkpoint_format_version);
    }
  }

  CheckpointIndex read_index() {
    const std::string text = read_text("index", file_.text_attribute("index_checksum"));
    try {
      return parse_index(text);
    } catch (const InputError& error) {
      throw InputError("{} has an invalid index: {}", path_.string(), error.what());
    }
  }

  std::string read_text(const std::string& name, const std::string& checksum) {
    const Hdf5Dataset dataset = file_.open_dataset(name, DType::uint8);
    const std::vector<int64_t> shape = dataset.shape();
    if (shape.size() != 1 || shape[0] < 0 || shape[0] > text_bytes_left_) damaged(name, "has the wrong size");
    text_bytes_left_ -= shape[0];
    std::string text(shape[0], '\0');
    dataset.read({0, shape[0]}, text.data());
    if (checksum_text(text) != checksum) damaged(name, "does not match its checksum");
    return text;
  }

  [[noreturn]] void damaged(std::string_view dataset, std::string_view fault) const {
    throw InputError("{} is damaged: dataset {} {}", path_.string(), quote(dataset), fault);
  }

  std::filesystem::path path_;
  Hdf5File file_;
  // Bounds the memory for the index and the documents, since a small corrupt file can claim datasets of any
  // size.
  int64_t text_bytes_left_ = (std::ssize(document_names) + 1) * max_document_bytes;
};

}  // namespace

ModelFile read_model_file(const std::filesystem::path& path) { return ModelFileReader(path).read(); }

void write_model_file(const std::filesystem::path& path, ModelFile model) {
  Hdf5File file = Hdf5File::create(path, /*metadata_bytes=*/2048);
  mark_with_format(file);
  for (const auto& [name, contents] : model.documents) {
    write_list(file, document_dataset_name(name), DType::uint8, contents.data(), std::ssize(contents));
    model.index.document_checksums[name] = checksum_text(contents);
  }
  write_list(file, "checksums", DType::uint64, model.checksums.data(), std::ssize(model.checksums));
  model.index.checksum_of_checksums = checksum_of_list(model.checksums);
  const std::string index = serialize_index(model.index);
  write_list(file, "index", DType::uint8, index.data(), std::ssize(index));
  file.set_attribute("index_checksum", checksum_text(index));
  file.close();
  File(path, File::Mode::update).sync();
}

void mark_with_format(Hdf5File& file) {
  file.set_attribute("format", checkpoint_format_name);
  file.set_attribute("format_version", checkpoint_format_version);
}

bool is_marked_with_format(const std::filesystem::path& path) {
  try {
    return has_format_mark(Hdf5File::open(path));
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace infer_dist::weights
