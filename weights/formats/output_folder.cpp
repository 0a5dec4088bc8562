#include "weights/formats/output_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/format.h"
#include "weights/formats/index.h"
#include "weights/formats/model_file.h"
#include "weights/hub/file_lock.h"

namespace infer_dist::weights {
namespace {

// Makes the path absolute, resolves symlinks and drops a trailing slash, so that `parent_path` is the real
// parent.
std::filesystem::path real_output_path(const std::filesystem::path& output) {
  if (output.empty()) throw InputError("the output folder has no name");
  const std::filesystem::path path = std::filesystem::weakly_canonical(std::filesystem::absolute(output));
  return path.has_filename() ? path : path.parent_path();
}

bool is_mount_point(const std::filesystem::path& folder) {
  struct stat inner{};
  struct stat outer{};
  return stat(folder.c_str(), &inner) == 0 && stat(folder.parent_path().c_str(), &outer) == 0 &&
         inner.st_dev != outer.st_dev;
}

// Guards against deleting the user's files. A damaged checkpoint may be replaced, but another program's
// model.h5 may not.
void require_only_a_checkpoint(const std::filesystem::path& folder) {
  bool has_shards = false;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    has_shards = has_shards || is_shard_file_name(name);
    if (entry.is_directory() || (name != model_file_name && !is_shard_file_name(name))) {
      throw InputError("{} holds {}, which is no part of a checkpoint, so it is not replaced",
                       folder.string(), quote(name));
    }
  }
  if (!has_shards && !is_marked_with_format(folder / model_file_name)) {
    throw InputError("{} is not an infer_dist checkpoint, so it is not replaced", folder.string());
  }
}

}  // namespace

OutputFolder::OutputFolder(const std::filesystem::path& output, const std::filesystem::path& source,
                           bool overwrite) try
    : output_(real_output_path(output)),
      overwrite_(overwrite),
      work_folder_(output_.parent_path() / fmt::format(".{}.converting", output_.filename().string())),
      // The name holds the process id, so that two conversions cannot mix their files even on a file system
      // without locks. There, the second conversion removes the first one's staging folder as a leftover, and
      // the first one fails.
      staging_(work_folder_ / fmt::format("draft-{}", getpid())) {
  std::error_code absent;
  if (std::filesystem::equivalent(output_, source, absent)) {
    throw InputError("the output {} is the source itself; name another folder", output_.string());
  }
  check_output();
  if (is_mount_point(output_) || std::filesystem::equivalent(output_, ".", absent)) {
    throw InputError(
        "{} is a mount point or the working directory, and cannot be replaced; name a folder in it",
        output_.string());
  }
  std::filesystem::create_directories(work_folder_);
  lock_.emplace(work_folder_ / "lock", File::Mode::update);
  if (try_lock_file(*lock_) == LockResult::busy) {
    throw InputError("another conversion is writing {}", output_.string());
  }
  remove_leftovers();
  std::filesystem::create_directory(staging_);
} catch (const std::filesystem::filesystem_error& error) {
  throw InputError("cannot create {}: {}", output.string(), error.code().message());
}

OutputFolder::~OutputFolder() {
  // Errors are ignored, because the next conversion removes whatever is left.
  std::error_code ignored;
  std::filesystem::remove_all(staging_, ignored);
  std::filesystem::remove(work_folder_ / "lock", ignored);
  lock_.reset();  // NFS cannot remove a folder while a deleted file in it is still open
  std::filesystem::remove(work_folder_, ignored);
}

void OutputFolder::remove_leftovers() const {
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(work_folder_)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("draft-") || name == "replaced") std::filesystem::remove_all(entry.path());
  }
}

bool OutputFolder::check_output() const {
  if (!is_present(output_)) return false;
  if (!std::filesystem::is_directory(output_))
    throw InputError("{} exists and is not a folder", output_.string());
  if (std::filesystem::is_empty(output_)) return false;
  require_only_a_checkpoint(output_);
  if (!overwrite_)
    throw InputError("{} already holds a checkpoint; --overwrite replaces it", output_.string());
  return true;
}

void OutputFolder::publish() try {
  File(staging_, File::Mode::read).sync();
  // Check the output folder again, since files may have been put into it during the conversion.
  if (!check_output()) {
    rename_durably(staging_, output_);
    return;
  }
  const std::filesystem::path replaced = work_folder_ / "replaced";
  std::filesystem::rename(output_, replaced);
  try {
    rename_durably(staging_, output_);
  } catch (const Error&) {
    if (!is_present(output_)) std::filesystem::rename(replaced, output_);
    throw;
  }
  std::error_code ignored;  // the new checkpoint is in place even if the old one cannot be removed
  std::filesystem::remove_all(replaced, ignored);
} catch (const std::filesystem::filesystem_error& error) {
  throw Error("cannot replace {}: {}", output_.string(), error.code().message());
}

}  // namespace infer_dist::weights
