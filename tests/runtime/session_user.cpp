// A caller of the library: session_user SCRIPT FLAG...
// The script's lines are requests, or: "run", which completes those so far; "sleep"; "throw"; "again", which
// opens a second session after this one. In a request, a tilde stands for a newline.

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <thread>
#include <utility>

#include "infer_dist/session.h"

namespace {

void follow(const std::vector<std::string>& script, infer_dist::Session& session) {
  std::vector<std::string> requests;
  for (const std::string& line : script) {
    if (line == "throw") throw std::logic_error("the caller's own");
    if (line == "run") {
      for (const std::string& result : session.complete(std::exchange(requests, {})))
        std::cout << result << '\n';
    } else if (line == "sleep") {
      std::this_thread::sleep_for(std::chrono::seconds(8));
    } else if (line != "again") {
      std::ranges::replace(requests.emplace_back(line), '~', '\n');
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> script;
  std::ifstream file(argv[1]);
  for (std::string line; std::getline(file, line);) script.push_back(line);
  for (auto sessions = std::ranges::count(script, "again"); sessions >= 0; --sessions)
    infer_dist::run_session({argv + 2, argv + argc},
                            [&](infer_dist::Session& session) { follow(script, session); });
} catch (const std::runtime_error& error) {
  std::cerr << std::string("refused: ") + error.what() + '\n';
  return 5;
} catch (const std::exception& error) {
  std::cerr << std::string("caught: ") + error.what() + '\n';
  return 6;
}
