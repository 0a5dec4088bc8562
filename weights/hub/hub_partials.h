#pragma once

#include <cstdint>
#include <filesystem>

// The files in which blobs arrive. Each process writes its own, BLOB.RANDOM.PID@HOST.incomplete, because a
// lock cannot be trusted to keep a second writer out: on Lustre, flock may succeed on every host at once.
// A partial file is abandoned when its process is known to have ended, or when it has long been unchanged.

namespace infer_dist {

// A name that no other process has.
std::filesystem::path new_partial_path(const std::filesystem::path& blob);

// The size of the furthest download of `blob`, by any process. Zero if there is none.
int64_t longest_partial_size(const std::filesystem::path& blob);

// Starts `own` with the bytes of the furthest download of `blob`, and removes its abandoned ones.
void resume_partial(const std::filesystem::path& blob, const std::filesystem::path& own);

// For a blob that has arrived. A process that is still downloading it then takes the blob instead.
void remove_partials(const std::filesystem::path& blob);

// Those of any blob in the folder.
void remove_abandoned_partials(const std::filesystem::path& blobs);

}  // namespace infer_dist
