#pragma once

#include <cstdint>
#include <filesystem>

// Unfinished downloads in the hub cache. Each process writes its own partial file, named
// BLOB.RANDOM.PID@HOST.incomplete, because a lock cannot be trusted to keep a second writer out: on Lustre,
// flock may succeed on every host at once. A partial file is abandoned if its process is known to have ended,
// or if it has not changed for 15 minutes.

namespace infer_dist::weights {

// A path for a partial file of `blob` that no other process uses.
std::filesystem::path new_partial_path(const std::filesystem::path& blob);

// The size of the longest partial file of `blob`, from any process. Zero if there is none.
int64_t longest_partial_size(const std::filesystem::path& blob);

// Starts the file `own` with the contents of the longest partial file of `blob`, and removes the abandoned
// ones.
void resume_partial(const std::filesystem::path& blob, const std::filesystem::path& own);

// Removes the partial files of a blob that is now complete. A process that is still writing one then fails,
// sees the complete blob, and uses it.
void remove_partials(const std::filesystem::path& blob);

// Removes the abandoned partial files of all blobs in the folder.
void remove_abandoned_partials(const std::filesystem::path& blobs);

}  // namespace infer_dist::weights
