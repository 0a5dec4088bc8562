#include "frontend/journal/job_files.h"

#include <utility>

#include "core/base/error.h"
#include "frontend/io/compression.h"
#include "frontend/io/replace_file.h"
#include "frontend/job/ignored_fields.h"
#include "frontend/protocol/hash.h"
#include "frontend/table/table_writer.h"

namespace infer_dist::frontend {
namespace {

constexpr std::chrono::seconds journal_sync_interval{3};
// Once this many bytes of results wait for the model's hash, `put` blocks until it is known.
constexpr int64_t max_waiting_bytes = 256 << 20;
// How long a stop waits for the model's hash before it drops the waiting results. It is short, because mpirun
// kills a job one second after signalling it.
constexpr std::chrono::milliseconds hash_timeout_at_stop{300};

}  // namespace

void JobFiles::start() {
  lease_->check();
  if (!keeps_crashes_) crashes_.remove();
  // The order below ensures that the results to keep are complete in the journal or the output at every
  // moment.
  const std::filesystem::path like = existing_or(paths_.visible(), paths_.journal);
  if (!resumed_) {
    samples_->remove();
    // Truncate an existing journal in place, so that `tail -f` keeps working. But if an old output exists,
    // write a new journal, which inherits the output's mode.
    rewrites_journal_ = like != paths_.journal;
    journal_.emplace(
        rewrites_journal_ ? make_scratch_file(paths_.output) : File(paths_.journal, File::Mode::update),
        Journal::Checksums::required);
  }
  if (rewrites_journal_) journal_->move_to(paths_.journal, paths_.sorted, like);
  if (!paths_.table.empty()) remove_if_present(paths_.table);
  remove_if_present(paths_.output);
  journal_->drop_tail();
  journal_->sync();
  record_.counts = journal_->counts();
  samples_->hold(record_.model_hash.empty());
  const std::lock_guard lock(record_mutex_);
  run_start_ = RunStart{record_.counts};
  if (resumed_ || !record_model(std::chrono::milliseconds(0))) write_record(record_);
}

bool JobFiles::record_model(std::chrono::milliseconds timeout) {
  if (!record_.model_hash.empty()) return true;
  if (options_.model.hash.wait_for(timeout) != std::future_status::ready) return false;
  record_.model_hash = options_.model.hash.get();
  write_record(record_);
  samples_->hold(false);
  for (const ResultLine& result : std::exchange(waiting_, {})) journal_->append(result);
  return true;
}

void JobFiles::put(ResultLine result) {
  if (waiting_bytes_ > max_waiting_bytes) options_.model.hash.wait();
  lease_->check();
  if (record_model(std::chrono::milliseconds(0))) return journal_->append(result);
  waiting_bytes_ += std::ssize(result.text);
  waiting_.push_back(std::move(result));
}

void JobFiles::maintain() {
  lease_->check();
  if (!record_model(std::chrono::milliseconds(0))) return;
  if (sync_.valid()) {
    if (sync_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    sync_.get();
  }
  if (counts().requests == record_.counts.requests || Clock::now() - last_sync_ < journal_sync_interval)
    return;
  last_sync_ = Clock::now();
  record_.counts = counts();
  // Sync in the background. It can take seconds on a shared file system, and would block the result writers.
  sync_ = std::async(std::launch::async, [this, record = record_] {
    journal_->sync();
    write_record(record);
  });
}

void JobFiles::finish(const JobInput& input, const std::set<std::string>& ignored_fields) {
  if (sync_.valid()) sync_.get();
  options_.model.hash.wait();
  record_model(std::chrono::milliseconds(0));
  if (counts().requests != input.digest().requests) throw Error("the input was changed while the job ran");
  journal_->sync();
  samples_->remove();
  lease_->check();
  replace_file(paths_.output, paths_.sorted, paths_.journal, [&](const File& file) {
    Compressor compressor(file, paths_.output_name());
    record_.output_hash =
        hash_text(journal_->read_in_input_order([&](std::string_view text) { compressor.write(text); }));
    compressor.finish();
    record_.output_bytes = file.size();
  });
  if (input.table() != nullptr) write_table(*input.table());
  record_.retrying = false;
  record_.state = JobRecord::State::complete;
  record_.input = input.hashes();
  record_.counts = counts();
  record_.ignored_fields = ignored_fields;
  write_record(record_);
  remove_side_files();
}

void JobFiles::write_table(const Table& table) {
  lease_->check();
  replace_file(paths_.table, paths_.sorted, paths_.journal, [&](const File& file) {
    TableWriter writer(table, file, paths_.name);
    journal_->read_in_input_order([&](std::string_view results) { writer.add(results); });
    writer.finish();
    record_.table_hash = hash_text(hash_contents(file));
    record_.table_bytes = file.size();
    lease_->check();
  });
  record_.table_input_stamp = table.stamp();
}

void JobFiles::remove_side_files() {
  journal_.reset();
  remove_if_present(paths_.journal);
  remove_if_present(paths_.sorted);
  crashes_.remove();
  lease_->release();
}

void JobFiles::stop(const std::set<std::string>& ignored_fields) {
  if (sync_.valid()) sync_.get();
  record_model(hash_timeout_at_stop);
  journal_->sync();
  record_.state = JobRecord::State::stopped;
  record_.counts = counts();
  // Merge rather than replace, since an earlier run may have read further than this one.
  for (const std::string& name : ignored_fields) {
    if (record_.ignored_fields.size() < IgnoredFields::max_names) record_.ignored_fields.insert(name);
  }
  const std::lock_guard lock(record_mutex_);
  write_record(record_);
  stored_.reset();
  lease_->release();
}

void JobFiles::abandon(const std::function<void()>& end_process) {
  // The lock is held until the process ends, so that no other thread overwrites the stopped record.
  const std::lock_guard lock(record_mutex_);
  if (stored_ && stored_->complete()) return;
  if (stored_) {
    stored_->state = JobRecord::State::stopped;
    write_record(*stored_);
  }
  lease_->release();
  end_process();
}

void JobFiles::write_record(JobRecord record) {
  const std::lock_guard lock(record_mutex_);
  if (run_start_) {
    record.total_requests = total_requests_;
    record.latest_run = {lease_->token(),
                         run_start_->date,
                         std::chrono::duration<double>(Clock::now() - run_start_->time).count(),
                         record.counts.requests - run_start_->counts.requests,
                         record.counts.completion_tokens - run_start_->counts.completion_tokens,
                         record.counts.prompt_tokens - run_start_->counts.prompt_tokens};
  }
  const std::string text = record_text(record);
  lease_->check();
  replace_file(paths_.record, paths_.record.string() + ".tmp", existing_or(paths_.record, paths_.journal),
               [&](const File& file) { file.write_at(0, text.data(), std::ssize(text)); });
  stored_ = std::move(record);
}

}  // namespace infer_dist::frontend
