#pragma once

#include <span>
#include <string_view>

// Every user of a host can read the command lines of its processes, so the API key must not appear in any
// command line.

namespace infer_dist::launcher {

// Overwrites the value of --api-key in `main`'s own arguments, which are what `ps` shows.
void hide_api_key(std::span<char*> arguments);

// Throws an InputError if the key is in the command line of a process that started this one. `from_flag` says
// that --api-key gave it, rather than the environment.
void require_private_api_key(std::string_view key, bool from_flag);

}  // namespace infer_dist::launcher
