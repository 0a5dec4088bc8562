#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/file.h"

namespace infer_dist::weights {

// Whether an untrusted commit or etag is safe to use as a file name.
bool is_hub_hash(std::string_view text);

bool is_whole_commit_hash(std::string_view revision);

// One model in huggingface_hub's cache, which several processes may fill at once:
//   models--OWNER--NAME/blobs/ETAG              a file's contents; hub_partials.h covers unfinished ones
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a link to a blob
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   records that the commit has no such file
//   models--OWNER--NAME/refs/REVISION           a branch's or tag's commit at the latest complete download
//   .locks/models--OWNER--NAME/ETAG.lock
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, std::string_view model);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // A revision that is a whole commit hash stands for itself, and has no entry in refs.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit_of(const std::string& revision, const std::string& commit) const;

  bool has_file(const std::string& commit, const std::string& name) const;
  bool is_known_absent(const std::string& commit, const std::string& name) const;
  void note_absent(const std::string& commit, const std::string& name) const;

  // Makes sure that the blob is in the cache. If it is missing, this calls `download` with a file that is
  // empty or holds the blob's first bytes, and `download` must write the rest. While another process holds
  // the blob's lock, this waits, and calls `report` with the bytes that the other process has so far. Returns
  // false if the contents do not match the etag, even after a second download from the start.
  [[nodiscard]] bool ensure_blob(const std::string& etag, int64_t size,
                                 const std::function<void(const File&)>& download,
                                 const std::function<void(int64_t bytes)>& report) const;
  // Creates the symlink snapshots/COMMIT/NAME to a blob. If the file system has no symlinks, the blob is
  // copied there.
  void link_file(const std::string& commit, const std::string& name, const std::string& etag) const;
  void remove_abandoned_downloads() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace infer_dist::weights
