#include "weights/hub/hub_partials.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <climits>
#include <csignal>
#include <random>
#include <vector>

#include "core/base/error.h"
#include "weights/hub/http.h"

namespace infer_dist::weights {
namespace {

// A partial file that has not changed for this long is abandoned. That is longer than HubClient ever waits
// between two attempts, so a download that waits to retry keeps its file.
constexpr std::chrono::minutes partial_lifetime{15};

struct PartialFile {
  std::filesystem::path path;
  int64_t size = 0;
  bool abandoned = false;
};

// The end of the name of every partial file that this host writes.
std::string partial_suffix() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  if (gethostname(host.data(), HOST_NAME_MAX) != 0) throw Error("cannot read this host's name");
  return fmt::format("@{}.incomplete", escape_for_url(host.data()));
}

// Whether the process that wrote a partial file has exited. False for another host's file, where that cannot
// be known.
bool writer_has_ended(std::string_view name) {
  const std::string suffix = partial_suffix();
  if (!name.ends_with(suffix)) return false;
  name.remove_suffix(suffix.size());
  name.remove_prefix(name.rfind('.') + 1);
  pid_t writer = 0;
  std::from_chars(name.data(), name.data() + name.size(), writer);
  return writer > 0 && kill(writer, 0) != 0 && errno == ESRCH;
}

// Lists partial files, including huggingface_hub's, longest first. Other processes may rename or remove them
// at any moment.
std::vector<PartialFile> list_partials(const std::filesystem::path& folder, std::string_view prefix) {
  std::vector<PartialFile> partials;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(prefix) || !name.ends_with(".incomplete")) continue;
    std::error_code gone;
    const auto size = static_cast<int64_t>(entry->file_size(gone));
    if (gone) continue;
    const std::filesystem::file_time_type written = entry->last_write_time(gone);
    if (gone) continue;
    const bool old = written < std::filesystem::file_time_type::clock::now() - partial_lifetime;
    partials.push_back({entry->path(), size, old || writer_has_ended(name)});
  }
  std::ranges::sort(partials, std::greater(), &PartialFile::size);
  return partials;
}

std::vector<PartialFile> partials_of(const std::filesystem::path& blob) {
  return list_partials(blob.parent_path(), blob.filename().string() + '.');
}

// Errors are ignored: a file that cannot be removed, such as another user's, only wastes space.
void discard_partial(const PartialFile& partial) {
  std::error_code ignored;
  std::filesystem::remove(partial.path, ignored);
}

}  // namespace

std::filesystem::path new_partial_path(const std::filesystem::path& blob) {
  return fmt::format("{}.{:08x}.{}{}", blob.string(), std::random_device()(), getpid(), partial_suffix());
}

int64_t longest_partial_size(const std::filesystem::path& blob) {
  const std::vector<PartialFile> partials = partials_of(blob);
  return partials.empty() ? 0 : partials.front().size;
}

void resume_partial(const std::filesystem::path& blob, const std::filesystem::path& own) {
  const std::vector<PartialFile> partials = partials_of(blob);
  if (partials.empty()) return;
  // If any of this fails, the download only starts at an earlier byte.
  std::error_code ignored;
  const PartialFile& longest = partials.front();
  if (longest.abandoned && access(longest.path.c_str(), W_OK) == 0) {
    std::filesystem::rename(longest.path, own, ignored);
    // Touch the file, or other processes would still take it for abandoned.
    std::filesystem::last_write_time(own, std::filesystem::file_time_type::clock::now(), ignored);
  } else {
    std::filesystem::copy_file(longest.path, own, ignored);
  }
  for (const PartialFile& partial : partials) {
    if (partial.abandoned) discard_partial(partial);
  }
}

void remove_partials(const std::filesystem::path& blob) {
  for (const PartialFile& partial : partials_of(blob)) {
    // Keep the files that huggingface_hub may still be writing, whose names have no "@HOST". Unlike
    // `ensure_blob`, that library fails if its partial file disappears.
    if (partial.abandoned || partial.path.filename().string().find('@') != std::string::npos)
      discard_partial(partial);
  }
}

void remove_abandoned_partials(const std::filesystem::path& blobs) {
  for (const PartialFile& partial : list_partials(blobs, "")) {
    if (partial.abandoned) discard_partial(partial);
  }
}

}  // namespace infer_dist::weights
