#include "frontend/io/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/base/error.h"

namespace infer_dist::frontend {
namespace {

File create_like(const std::filesystem::path& path, const std::filesystem::path& like) {
  struct stat model{};
  if (stat(like.c_str(), &model) != 0) return {path, File::Mode::create};
  // Create the file as private and widen its mode later. Otherwise another user could open it before the
  // chmod and keep reading.
  remove_if_present(path);
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0)
    throw Error("cannot write {}: {}", path.string(), std::generic_category().message(errno));
  close(descriptor);
  File file(path, File::Mode::update);
  mode_t mode = (model.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR;
  struct stat created{};
  const bool same_group = fstat(file.descriptor(), &created) == 0 && created.st_gid == model.st_gid;
  if (!same_group && fchown(file.descriptor(), static_cast<uid_t>(-1), model.st_gid) != 0) mode &= ~S_IRWXG;
  // The result is ignored: this fails only on a file system without modes, where there is no mode to keep.
  fchmod(file.descriptor(), mode);
  return file;
}

}  // namespace

void replace_file(const std::filesystem::path& path, const std::filesystem::path& temporary,
                  const std::filesystem::path& like, const std::function<void(const File&)>& fill) {
  try {
    const File file = create_like(temporary, like);
    fill(file);
    file.sync();
  } catch (const Error&) {
    unlink(temporary.c_str());  // on a full disk, this frees the last bit of room
    throw;
  }
  rename_durably(temporary, path);
}

File make_scratch_file(const std::filesystem::path& beside) {
  std::string name = beside.string() + ".XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0)
    throw InputError("cannot write the output {}: {}", beside.string(),
                     std::generic_category().message(errno));
  close(descriptor);
  File file(name, File::Mode::update);
  remove_if_present(name);
  return file;
}

bool path_exists(const std::filesystem::path& path) {
  std::error_code error;
  const bool present = std::filesystem::exists(path, error);
  if (error) throw InputError("cannot use {}: {}", path.string(), error.message());
  return present;
}

std::filesystem::path existing_or(const std::filesystem::path& path, const std::filesystem::path& other) {
  return path_exists(path) ? path : other;
}

void remove_if_present(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::remove(path, error);
  if (error) throw Error("cannot remove {}: {}", path.string(), error.message());
}

}  // namespace infer_dist::frontend
