#include "launcher/command_table.h"

#include "launcher/command_flags.h"
#include "launcher/commands.h"

namespace infer_dist::launcher {

std::span<const CommandEntry> command_table() {
  static constexpr CommandEntry commands[] = {
      {Command::job, "run-batch",
       "Answers a file of requests, or one prompt. The word run-batch is optional.",
       "infer_dist --model HuggingFaceTB/SmolLM2-135M-Instruct -i requests.jsonl -o results.jsonl", "",
       add_job_flags, check_job_flags, run_job},
      {Command::plan, "plan",
       "Checks a job's input and shows its prompts, or chooses a layout. Needs no GPU.",
       "infer_dist plan --model HuggingFaceTB/SmolLM2-135M-Instruct -i requests.jsonl", "", add_plan_flags,
       check_plan_flags, run_plan},
      {Command::status, "status", "Shows how far a job has come, and how long it still needs.",
       "infer_dist status results.jsonl", "--output", add_status_flags, check_status_flags, run_status},
      {Command::serve, "serve", "Answers OpenAI's HTTP API, until it gets SIGTERM, SIGINT or SIGUSR1.",
       "infer_dist serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8000", "--model", add_serve_flags,
       check_serve_flags, run_serve},
      {Command::convert, "convert", "Writes a model as an HDF5 checkpoint, for any number of ranks.",
       "infer_dist convert --model HuggingFaceTB/SmolLM2-135M-Instruct -o checkpoint", "", add_convert_flags,
       check_convert_flags, run_convert},
      {Command::bench, "bench", "Runs random prompts through the engine, and prints its speed as JSON.",
       "infer_dist bench --model HuggingFaceTB/SmolLM2-135M-Instruct --num-prompts 16", "", add_bench_flags,
       check_bench_flags, run_bench},
      {Command::graph, "graph", "Runs an ONNX model on a file of tensors.",
       "infer_dist graph --model model.onnx -i inputs.safetensors -o outputs.safetensors", "--model",
       add_graph_flags, check_graph_flags, run_graph}};
  return commands;
}

}  // namespace infer_dist::launcher
