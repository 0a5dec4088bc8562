#include "weights/formats/documents.h"

#include "core/base/error.h"
#include "core/base/file.h"
#include "core/base/format.h"

namespace infer_dist::weights {

bool is_present(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(std::filesystem::symlink_status(path, error));
}

void require_regular_file(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_regular_file(path, error)) return;
  throw InputError("cannot open {}: {}", path.string(), error ? error.message() : "not a regular file");
}

std::string read_document(const std::filesystem::path& path) {
  require_regular_file(path);
  const File file(path, File::Mode::read);
  const int64_t size = file.size();
  if (size > max_document_bytes) {
    throw InputError("{} has {}, and the limit for such a file is {}", path.string(), format_bytes(size),
                     format_bytes(max_document_bytes));
  }
  std::string contents(size, '\0');
  file.read_at(0, contents.data(), size);
  return contents;
}

Documents read_documents(const std::filesystem::path& folder) {
  Documents documents;
  for (const std::string_view name : document_names) {
    if (name == "config.json" || is_present(folder / name))
      documents.emplace(name, read_document(folder / name));
  }
  return documents;
}

}  // namespace infer_dist::weights
