#pragma once

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace infer_dist::launcher {

// Returns a test for the watchdog's thread: whether this process may be waiting for the user's side of a
// pipe. That is so if the results' stream is full, or if one of `inputs` is a pipe or terminal with nothing
// to read. An input is a path or "-".
std::function<bool()> make_blocked_pipe_test(std::span<const std::filesystem::path> inputs);

// True for "-", "/dev/stdout" and the like.
bool names_standard_output(std::string_view path);

// Returns a stream to the user's standard output, and sends whatever else the process prints there to
// standard error. NCCL logs to standard output, and setting NCCL_DEBUG_FILE to /dev/stderr is no remedy: NCCL
// reopens the file, which truncates a redirected standard error, and it ignores the variable for
// NCCL_DEBUG=VERSION. If `other_output` is a path such as /dev/stdout, it is rewritten so that it still
// reaches the user.
std::FILE* reserve_standard_output(std::string& other_output);

// Prints a command's result to `output`, and throws if that fails.
void print_result(const std::string& text, std::FILE* output = stdout);

// Whether mpirun has started this process, and relays its standard output.
bool mpirun_forwards_output();

// When a piped input ends, the cause may be a signal that has not reached this process yet. Returns how long
// a job should wait for that signal before it treats the input as complete.
std::chrono::milliseconds signal_delay_after(std::span<const std::filesystem::path> inputs);

}  // namespace infer_dist::launcher
