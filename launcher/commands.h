#pragma once

#include "dist/world.h"
#include "launcher/options.h"

// Each command runs on all ranks, and returns the same exit code on all of them.

namespace infer_dist {

namespace exit_code {
constexpr int complete = 0;
constexpr int failed = 1;
constexpr int bad_input = 2;
constexpr int only_errors = 3;
constexpr int stopped = 75;
}  // namespace exit_code

int run_job(const World& world, const Options& options);
int run_convert(const World& world, const Options& options);
int run_plan(const World& world, const Options& options);
int run_serve(const World& world, const Options& options);
int run_bench(const World& world, const Options& options);

// Runs `task`. A failure that the other ranks do not share ends the whole job here, with its cause, before
// anything is destroyed: they may be waiting in a collective, and so would NCCL's destructor.
void abort_on_lone_failure(const World& world, const std::function<void()>& task);

}  // namespace infer_dist
