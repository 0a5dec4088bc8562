#include "frontend/io/replace_file.h"

#include <unistd.h>

#include <system_error>

#include "core/base/error.h"

namespace infer_dist {

void replace_file(const std::filesystem::path& path, const std::filesystem::path& temporary,
                  const std::function<void(const File&)>& fill) {
  try {
    const File file(temporary, File::Mode::create);
    fill(file);
    file.sync();
  } catch (const Error&) {
    unlink(temporary.c_str());  // on a full disk, it holds the last room
    throw;
  }
  rename_durably(temporary, path);
}

bool path_exists(const std::filesystem::path& path) {
  std::error_code error;
  const bool present = std::filesystem::exists(path, error);
  if (error) throw InputError("cannot use {}: {}", path.string(), error.message());
  return present;
}

void remove_if_present(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::remove(path, error);
  if (error) throw Error("cannot remove {}: {}", path.string(), error.message());
}

}  // namespace infer_dist
