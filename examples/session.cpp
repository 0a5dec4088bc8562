#include <infer_dist/session.h>

#include <exception>
#include <iostream>

int main(int argc, char** argv) try {
  infer_dist::run_session({argv + 1, argv + argc}, [](infer_dist::Session& session) {
    const std::vector<std::string> requests = {
        R"({"prompt": "It is a truth", "max_tokens": 8, "temperature": 0})",
        R"({"prompt": "Mr. Darcy", "max_tokens": 8, "n": 2})"};
    for (const std::string& result : session.complete(requests)) std::cout << result << '\n';
  });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
