#pragma once

#include "launcher/command_table.h"

// Each command's flags, and its check of them after parsing. CommandEntry describes both kinds of function.

namespace infer_dist::launcher {

void add_job_flags(CLI::App& app, Options& options);
void check_job_flags(const Options& options);

void add_plan_flags(CLI::App& app, Options& options);
void check_plan_flags(const Options& options);

void add_status_flags(CLI::App& app, Options& options);
void check_status_flags(const Options& options);

void add_serve_flags(CLI::App& app, Options& options);
void check_serve_flags(const Options& options);

void add_convert_flags(CLI::App& app, Options& options);
void check_convert_flags(const Options& options);

void add_bench_flags(CLI::App& app, Options& options);
void check_bench_flags(const Options& options);

void add_graph_flags(CLI::App& app, Options& options);
void check_graph_flags(const Options& options);

}  // namespace infer_dist::launcher
