#pragma once

#include "dist/world.h"
#include "launcher/options.h"

// The program's commands. Each runs on all ranks, and returns the same exit code on all of them.

namespace infer_dist::launcher {

namespace exit_code {
constexpr int complete = 0;
constexpr int failed = 1;
constexpr int bad_input = 2;
constexpr int only_errors = 3;  // every request has failed
constexpr int stopped = 75;     // by a signal or the time limit; EX_TEMPFAIL, since a job can be resumed
}  // namespace exit_code

int run_job(const dist::World& world, const Options& options);
int run_convert(const dist::World& world, const Options& options);
int run_plan(const dist::World& world, const Options& options);
int run_status(const dist::World& world, const Options& options);
int run_serve(const dist::World& world, const Options& options);
int run_bench(const dist::World& world, const Options& options);
int run_graph(const dist::World& world, const Options& options);

}  // namespace infer_dist::launcher
