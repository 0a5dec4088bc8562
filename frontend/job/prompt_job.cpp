#include "frontend/job/prompt_job.h"

#include <nlohmann/json.hpp>

#include "frontend/completion/completion_pool.h"
#include "frontend/job/ordered_stream.h"
#include "text/utf8.h"

namespace infer_dist::frontend {

void run_prompt_job(std::string_view prompt, bool chat, const ModelContext& context,
                    engine::Generator& generator, std::FILE* stream) {
  nlohmann::json body;
  if (chat) {
    // Check here, since dumping the body below would silently replace invalid bytes.
    if (!text::is_valid_utf8(prompt)) throw InputError("the prompt is not valid UTF-8");
    body["messages"].push_back({{"role", "user"}, {"content", prompt}});
  } else {
    body["prompt"] = std::string(prompt);
  }
  if (context.tokenizer == nullptr) {
    auto ids = nlohmann::json::parse(prompt, nullptr, false);
    if (ids.is_array()) body["prompt"] = std::move(ids);
  }
  const std::string text = body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  CompletionPool pool(generator);
  // Use the id "1", so that the seed and the text are the same as for the first line of a job.
  pool.add(0, {parse_completion_request({body, text}, "1", context, generator.limits()), context.tokenizer});

  size_t shown = 0;  // bytes of text printed so far, or tokens if there is no tokenizer
  const auto show = [&](const Choice& choice) {
    if (context.tokenizer != nullptr) {
      write_stream(stream, std::string_view(choice.text).substr(shown));
      shown = choice.text.size();
      return;
    }
    for (; shown < choice.tokens.size(); ++shown) {
      write_stream(stream, fmt::format("{}{}", shown == 0 ? "" : " ", choice.tokens[shown]));
    }
  };
  std::vector<CompletionPool::Finished> finished;
  while ((finished = pool.step()).empty()) show(pool.find(0)->choices().front());

  const Completion& completion = finished.front().completion;
  show(completion.choices().front());
  write_stream(stream, "\n");
  if (completion.error()) throw Error("{}", completion.error()->what());
}

}  // namespace infer_dist::frontend
