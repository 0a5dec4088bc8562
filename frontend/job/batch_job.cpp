#include "frontend/job/batch_job.h"

#include <charconv>
#include <cstdlib>
#include <ctime>
#include <future>
#include <utility>

#include "core/base/error.h"
#include "core/base/format.h"
#include "frontend/job/job_files.h"
#include "frontend/job/job_runner.h"
#include "frontend/job/ordered_stream.h"
#include "frontend/protocol/log_line.h"

namespace infer_dist {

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

struct BatchJob::State {
  JobOptions options;
  int64_t created = creation_time(!options.identity.reproducible_on.empty());
  LineReader input{options.input};
  std::optional<JobFiles> files;
  std::optional<JobCounts> finished;
  std::future<void> scan;  // last, so that its thread ends first
};

BatchJob::BatchJob(JobOptions options) : state_(new State{std::move(options)}) {
  auto& [job, created, input, files, finished, scan] = *state_;
  if (!job.output.empty() && job.output != "-" && job.output != "/dev/stdout") files.emplace(job, input);
  // With `>> requests.jsonl` the job would read its own results without end.
  if (!files && input.can_rewind() && input.is_same_file(fmt::format("/dev/fd/{}", fileno(job.stream)))) {
    throw InputError("the input {} is also the standard output", input.name());
  }
  if (files && files->complete()) {
    finished = files->counts();
    log_line(job.log,
             fmt::format("{} is complete already; --overwrite runs the job again", job.output.string()));
    log_line(job.log, describe(*finished));
    return;
  }
  // Refuses input of the wrong form now, if it has begun to arrive.
  input.peek(LineReader::no_wait);
  if (files) scan = std::async(std::launch::async, &JobFiles::scan, &*files, std::ref(input));
}

BatchJob::~BatchJob() = default;

const std::optional<JobCounts>& BatchJob::finished() const { return state_->finished; }

bool BatchJob::writes_files() const { return state_->files.has_value(); }

JobCounts BatchJob::run(const ModelContext& context, Generator& generator, int cpus) {
  auto& [job, created, input, files, finished, scan] = *state_;
  if (finished) return *finished;
  if (scan.valid()) scan.get();
  // The last chance to refuse a pipe's form while nothing has been changed.
  input.peek(LineReader::wait_forever);

  ResultStamp stamp{context.model_name, created};
  if (files) stamp = files->start(stamp);
  ModelContext dated = context;
  dated.chat.now = stamp.created;
  OrderedStream stream(job.stream);
  ResultSink& sink = files ? static_cast<ResultSink&>(*files) : stream;
  generating_ = true;
  try {
    JobRunner runner(dated, generator, input, sink, files ? &files->samples() : nullptr,
                     files ? &files->crashes() : nullptr, stamp, job.log, cpus);
    if (runner.run(files ? files->total_requests() : 0, stop_)) finished = sink.counts();
  } catch (const InputError& error) {
    // An InputError would tell the user that nothing was changed.
    throw Error("{}", error.what());
  }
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

}  // namespace infer_dist
