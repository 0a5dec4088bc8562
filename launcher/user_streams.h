#pragma once

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace infer_dist {

// Returns a test, for any thread, of whether the user's side holds this process up: standard output or error
// is full, or one of `inputs` is a pipe or terminal that is open and silent. An input is a path or "-".
std::function<bool()> make_held_up_test(std::span<const std::filesystem::path> inputs);

// "-", "/dev/stdout" and the like.
bool names_standard_output(std::string_view path);

// Returns a stream to the user's standard output, and sends whatever else the process prints there to
// standard error. NCCL logs to standard output, and NCCL_DEBUG_FILE cannot move that safely: NCCL opens the
// file anew, which empties a redirected standard error, and ignores it for NCCL_DEBUG=VERSION.
// If `other_output` is a path to standard output, it is changed to lead to that stream.
std::FILE* reserve_standard_output(std::string& other_output);

// Whether mpirun has started this process, and passes its standard output on.
bool mpirun_forwards_output();

// How long after the end of one of `inputs` a signal may still come from whoever has closed it.
std::chrono::milliseconds signal_delay_after(std::span<const std::filesystem::path> inputs);

}  // namespace infer_dist
