#include "frontend/job/batch_job.h"

#include <charconv>
#include <cstdlib>
#include <ctime>
#include <future>
#include <utility>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/job/job_runner.h"
#include "frontend/job/ordered_stream.h"
#include "frontend/journal/job_files.h"
#include "frontend/protocol/log_line.h"
#include "frontend/table/table.h"

namespace infer_dist::frontend {

int64_t creation_time(bool reproducible) {
  constexpr int64_t fixed_date = 1735689600;  // 2025-01-01, which a model finds less strange than 1970
  const char* variable = std::getenv("SOURCE_DATE_EPOCH");
  const std::string_view text = variable == nullptr ? "" : variable;
  if (text.empty()) return reproducible ? fixed_date : std::time(nullptr);
  int64_t seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc() || end != text.data() + text.size() || seconds < 0) {
    throw InputError("SOURCE_DATE_EPOCH must be a count of seconds, not {}", quote(text));
  }
  return seconds;
}

namespace {

// For a resumed job whose KV cache has shrunk: parses all unanswered requests, which throws at the first that
// no longer fits.
void require_remaining_requests_fit(JobInput& input, const ModelContext& context,
                                    engine::GeneratorLimits engine, int32_t job_context,
                                    const ResultSink& sink) {
  RequestReader reader(input, context, engine, {.job = job_context}, sink);
  while (!reader.at_end()) reader.next(std::chrono::seconds(1));
  reader.finish();
  input.rewind();
}

JobOptions with_reading_options(JobOptions options) {
  options.reading.output = options.output;
  options.reading.log = options.log;
  // The value is the version of a table job's files. It also keeps such a job and any other apart.
  if (!options.reading.table.row_template.empty()) options.identity.settings["table"] = "1";
  return options;
}

void log_renamed_columns(const JobInput& input, std::FILE* log) {
  if (input.table() != nullptr && !input.table()->result_columns().remark().empty())
    log_line(log, input.table()->result_columns().remark());
}

}  // namespace

struct BatchJob::State {
  JobOptions options;
  int64_t created = creation_time(!options.identity.reproducible_on.empty());
  JobInput input{options.inputs, options.reading};
  std::optional<JobFiles> files;
  std::optional<JobCounts> finished;
  std::future<void> scan;  // declared last, so that its thread is joined first

  // Rejects a job that would write several results through mpirun's standard output. It blocks until the
  // input's second request or its end.
  void check_stream() {
    if (files || !std::exchange(options.stream_passes_mpirun, false) || input.has_at_most_one_request())
      return;
    throw InputError(
        "a job of several requests under mpirun needs -o RESULTS: mpirun can lose or damage lines of "
        "standard output, and still exit with code 0");
  }
};

BatchJob::BatchJob(JobOptions options) : state_(new State{with_reading_options(std::move(options))}) {
  auto& [job, created, input, files, finished, scan] = *state_;
  if (!job.output.empty()) {
    files.emplace(job, input);
  } else if (const std::string* name = input.name_of(fmt::format("/dev/fd/{}", fileno(job.stream)))) {
    // With `>> requests.jsonl` the job would read its own results without end.
    throw InputError("the input {} is also the standard output", *name);
  }
  if (files && files->complete()) {
    finished = files->counts();
    log_line(job.log,
             fmt::format("{} is complete already; --overwrite runs the job again", job.output.string()));
    log_line(job.log, describe(*finished));
    for (const std::string& remark : describe_remarks(*finished, files->record().ignored_fields))
      log_line(job.log, remark);
    log_renamed_columns(input, job.log);
    return;
  }
  input.check_formats();
  if (!files && input.peek(LineReader::no_wait) != nullptr) state_->check_stream();
  if (files) scan = std::async(std::launch::async, &JobFiles::scan, &*files, std::ref(input));
}

BatchJob::~BatchJob() = default;

const std::optional<JobCounts>& BatchJob::finished() const { return state_->finished; }

bool BatchJob::writes_files() const { return state_->files.has_value(); }

JobCounts BatchJob::run(const ModelContext& context, engine::Generator& generator, int cpus) {
  auto& [job, created, input, files, finished, scan] = *state_;
  if (finished) return *finished;
  if (scan.valid()) scan.get();
  // Wait for a pipe's first line, so that an unsupported format is rejected before any file is changed.
  input.peek(LineReader::wait_forever);
  state_->check_stream();

  const engine::GeneratorLimits engine = generator.limits();
  RunSettings settings{
      {context.model_name, created}, {engine.context_length, job.model.context_length}, job.signal_delay};
  if (files) {
    files->prepare(input, settings.header, engine.context_length);
    settings.header = files->record().header;
    settings.contexts.job = files->record().context_length;
  }
  settings.header.counts_samples = input.table() != nullptr;
  ModelContext dated = context;
  dated.chat.now = settings.header.created;
  if (settings.contexts.job > engine.context_length)
    require_remaining_requests_fit(input, dated, engine, settings.contexts.job, *files);
  if (settings.contexts.job != engine.context_length)
    log_line(job.log, fmt::format("the job keeps its context of {} tokens", settings.contexts.job));
  if (files) files->start();

  OrderedStream stream(job.stream, input.table());
  ResultSink& sink = files ? static_cast<ResultSink&>(*files) : stream;
  generating_ = true;
  try {
    JobRunner runner(dated, generator, input, sink, files ? &files->samples() : nullptr,
                     files ? &files->crashes() : nullptr, settings, job.log, cpus);
    if (runner.run(files ? files->total_requests() : 0, stop_)) finished = sink.counts();
  } catch (const InputError& error) {
    // Rethrow as a plain Error, since an InputError's exit code promises that no file was changed.
    throw Error("{}", error.what());
  }
  if (finished) log_renamed_columns(input, job.log);
  return sink.counts();
}

void BatchJob::note_crash() {
  if (state_->files) state_->files->crashes().note_crash();
}

bool BatchJob::request_stop() {
  stop_ = true;
  return generating_;
}

void BatchJob::abandon(const std::function<void()>& end_process) {
  try {
    if (state_->files) return state_->files->abandon(end_process);
  } catch (const Error& error) {
    log_line(state_->options.log, fmt::format("warning: {}", error.what()));
  }
  end_process();
}

}  // namespace infer_dist::frontend
