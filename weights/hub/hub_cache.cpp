#include "weights/hub/hub_cache.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <random>
#include <thread>

#include "core/base/error.h"
#include "weights/formats/documents.h"
#include "weights/hub/file_lock.h"
#include "weights/hub/hub_hash.h"
#include "weights/hub/hub_partials.h"
#include "weights/hub/hub_settings.h"

namespace infer_dist::weights {
namespace {

// Negative when there is no such file.
int64_t size_if_present(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  return error ? -1 : static_cast<int64_t>(size);
}

// Creates `path` atomically: `write` makes a temporary file, which is then renamed. The temporary name is
// random, because process ids repeat between the hosts that share a cache.
void create_by_renaming(const std::filesystem::path& path,
                        const std::function<void(const std::filesystem::path&)>& write) {
  std::random_device random;
  const std::filesystem::path own =
      fmt::format("{}.{:08x}{:08x}.incomplete", path.string(), random(), random());
  try {
    write(own);
    rename_durably(own, path);
  } catch (...) {
    std::error_code ignored;
    std::filesystem::remove(own, ignored);
    throw;
  }
}

// The lock only avoids downloading a blob twice, and is not needed for correctness. So this returns without
// it if the file system has no locks, or if the holder's download has made no progress for a minute.
void wait_for_download_lock(const File& lock, const std::filesystem::path& blob,
                            const std::function<void(int64_t bytes)>& report) {
  constexpr auto pause = std::chrono::milliseconds(250);
  constexpr auto patience = std::chrono::seconds(60);
  int64_t seen = -1;
  for (auto idle = 0 * pause; idle < patience && try_lock_file(lock) == LockResult::busy; idle += pause) {
    if (const int64_t size = longest_partial_size(blob); size != seen) {
      seen = size;
      idle = 0 * pause;
      report(size);
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

bool is_hub_hash(std::string_view text) {
  const auto allowed = [](unsigned char character) {
    return std::isalnum(character) != 0 || character == '-' || character == '_';
  };
  return !text.empty() && text.size() <= 128 && std::ranges::all_of(text, allowed);
}

bool is_whole_commit_hash(std::string_view revision) {
  return revision.size() == 40 && revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

HubCache::HubCache(const std::filesystem::path& root, std::string_view model) {
  std::string name = fmt::format("models--{}", model);
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  if (is_whole_commit_hash(revision)) return revision;
  const std::filesystem::path path = folder_ / "refs" / revision;
  if (!is_present(path)) return std::nullopt;
  std::string commit = trim_white_space(read_document(path));
  if (!is_hub_hash(commit)) return std::nullopt;
  return commit;
}

void HubCache::set_commit_of(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;  // no write, so that a complete cache may be read-only
  const std::filesystem::path entry = folder_ / "refs" / revision;  // a revision may have slashes
  std::filesystem::create_directories(entry.parent_path());
  create_by_renaming(entry, [&](const std::filesystem::path& path) {
    const File file(path, File::Mode::create);
    file.write_at(0, commit.data(), std::ssize(commit));
    file.sync();
  });
}

bool HubCache::has_file(const std::string& commit, const std::string& name) const {
  return size_if_present(snapshot(commit) / name) >= 0;
}

bool HubCache::is_known_absent(const std::string& commit, const std::string& name) const {
  return is_present(folder_ / ".no_exist" / commit / name);
}

void HubCache::note_absent(const std::string& commit, const std::string& name) const {
  // The .no_exist entry only saves a request next time, so it is skipped if the cache is read-only.
  const std::filesystem::path note = folder_ / ".no_exist" / commit / name;
  std::error_code error;
  std::filesystem::create_directories(note.parent_path(), error);
  if (!error && access(note.parent_path().c_str(), W_OK) == 0) File(note, File::Mode::update).sync();
}

bool HubCache::ensure_blob(const std::string& etag, int64_t size,
                           const std::function<void(const File&)>& download,
                           const std::function<void(int64_t bytes)>& report) const {
  const std::filesystem::path blob = folder_ / "blobs" / etag;
  const auto has_arrived = [&] { return size_if_present(blob) == size; };
  if (has_arrived()) return true;
  std::filesystem::create_directories(blob.parent_path());
  std::filesystem::create_directories(locks_);
  const File lock(locks_ / (etag + ".lock"), File::Mode::update);
  wait_for_download_lock(lock, blob, report);

  // If the hash is wrong, try again from the start: the damage may be in the bytes that an earlier download
  // left.
  for (const bool resumes : {true, false}) {
    if (has_arrived()) break;
    const std::filesystem::path own = new_partial_path(blob);
    if (resumes) resume_partial(blob, own);
    try {
      const File file(own, File::Mode::update);
      download(file);
      file.sync();
      if (!has_arrived() && matches_etag(file, etag)) rename_durably(own, blob);
    } catch (const Error&) {
      // The error is harmless if another process has finished first, and has removed this one's file.
      if (!has_arrived()) throw;
    }
    std::error_code ignored;
    std::filesystem::remove(own, ignored);
  }
  if (!has_arrived()) return false;
  remove_partials(blob);
  return true;
}

void HubCache::remove_abandoned_downloads() const { remove_abandoned_partials(folder_ / "blobs"); }

void HubCache::link_file(const std::string& commit, const std::string& name, const std::string& etag) const {
  const std::filesystem::path link = snapshot(commit) / name;  // the name may have a folder
  const std::filesystem::path blob = folder_ / "blobs" / etag;
  std::filesystem::create_directories(link.parent_path());
  create_by_renaming(link, [&](const std::filesystem::path& path) {
    std::error_code no_links;
    std::filesystem::create_symlink(blob.lexically_relative(link.parent_path()), path, no_links);
    if (no_links) std::filesystem::copy_file(blob, path);
  });
}

}  // namespace infer_dist::weights
