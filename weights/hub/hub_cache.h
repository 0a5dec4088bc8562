#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/file.h"

namespace infer_dist {

// Whether a commit or an etag from outside is fit to be a file name.
bool is_hub_hash(std::string_view text);

// One model in huggingface_hub's cache, which several processes may fill at once:
//   models--OWNER--NAME/blobs/ETAG              contents; see hub_partials.h for those that are arriving
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a link to a blob
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   notes that the commit has no such file
//   models--OWNER--NAME/refs/main               holds a commit
//   .locks/models--OWNER--NAME/ETAG.lock
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, std::string_view model);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  std::optional<std::string> main_commit() const;
  void set_main_commit(const std::string& commit) const;

  bool has_file(const std::string& commit, const std::string& name) const;
  bool is_known_absent(const std::string& commit, const std::string& name) const;
  void note_absent(const std::string& commit, const std::string& name) const;

  // Unless the blob is there, has `complete` finish a file that holds nothing or its first bytes. While
  // another process holds the blob's lock, this waits and tells `report` how far that has come. False if the
  // contents do not match the etag, even when they are fetched afresh.
  [[nodiscard]] bool ensure_blob(const std::string& etag, int64_t size,
                                 const std::function<void(const File&)>& complete,
                                 const std::function<void(int64_t bytes)>& report) const;
  void link_file(const std::string& commit, const std::string& name, const std::string& etag) const;
  void remove_abandoned_downloads() const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace infer_dist
