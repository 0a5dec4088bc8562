#include "frontend/job/list_runner.h"

#include <unordered_map>

#include "frontend/job/result_line.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/log_line.h"
#include "frontend/protocol/request_limits.h"

namespace infer_dist::frontend {

ListRunner::ListRunner(ModelContext context, engine::Generator& generator, std::FILE* log)
    : context_(std::move(context)), limits_(generator.limits()), log_(log), pool_(generator) {}

Completion ListRunner::prepare(const RequestLine& line) {
  for (const std::string& warning : ignored_fields_.note(line)) log_line(log_, "warning: " + warning);
  try {
    return {line.request(context_, limits_), context_.tokenizer};
  } catch (const RequestError& error) {
    return Completion(error);
  }
}

std::vector<std::string> ListRunner::run(std::span<const std::string> requests, int64_t now) {
  context_.chat.now = now;
  const ResultHeader header{context_.model_name, now};
  std::vector<std::string> results(requests.size());
  const auto answer = [&](const RequestLabel& label, const Completion& completion) {
    std::string& result = results[label.position];
    result = completion_result(label, header, completion).text;
    result.pop_back();
  };

  std::unordered_map<uint64_t, RequestLabel> running;
  for (int64_t next = 0; next < std::ssize(requests) || !pool_.idle();) {
    for (; next < std::ssize(requests) && (pool_.idle() || pool_.wants_more()); ++next) {
      const std::string_view text = trim_json_space(requests[next]);
      const RequestLine line({next + 1, text, std::ssize(text) > max_line_bytes, next});
      Completion completion = prepare(line);
      if (completion.error()) {
        answer(line.label(), completion);
        continue;
      }
      running.emplace(next_key_, line.label());
      pool_.add(next_key_++, std::move(completion));
    }
    for (const auto& [key, completion] : pool_.step()) answer(running.extract(key).mapped(), completion);
  }
  return results;
}

}  // namespace infer_dist::frontend
