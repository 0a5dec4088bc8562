// Names, the cache and options. Faulty servers, tokens and redirects are in end_to_end/models/test_hub.py.

#include "weights/hub/hub.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/support/errors.h"
#include "tests/support/scratch_folder.h"
#include "tests/weights/test_checkpoint.h"
#include "weights/hub/hub_settings.h"

namespace infer_dist::weights {
namespace {

// Serves one model on the loopback interface, one request to a connection.
class LoopbackHub {
 public:
  explicit LoopbackHub(std::map<std::string, std::string> files) : files_(std::move(files)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(listener_, generic, size) != 0 || listen(listener_, 8) != 0 ||
        getsockname(listener_, generic, &size) != 0) {
      throw Error("cannot listen on the loopback interface");
    }
    url = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int peer = 0; (peer = accept(listener_, nullptr, nullptr)) >= 0; close(peer)) answer(peer);
    });
  }

  ~LoopbackHub() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  std::string url;
  std::atomic<int> requests = 0;

 private:
  void answer(int peer) {
    std::string request;
    for (char byte = 0; !request.ends_with("\r\n\r\n") && recv(peer, &byte, 1, 0) == 1;) request += byte;
    ++requests;
    const std::string line = request.substr(0, request.find(" HTTP/"));
    const auto file = files_.find(line.substr(line.rfind('/') + 1));
    const std::string reply =
        file == files_.end()
            ? "HTTP/1.0 404 Not Found\r\nX-Error-Code: EntryNotFound\r\n\r\n"
            : fmt::format(
                  "HTTP/1.0 200 OK\r\nX-Repo-Commit: c0\r\nETag: \"e{}\"\r\nContent-Length: {}\r\n\r\n{}",
                  std::distance(files_.begin(), file), file->second.size(),
                  line.starts_with("GET") ? file->second : "");
    EXPECT_EQ(send(peer, reply.data(), reply.size(), MSG_NOSIGNAL), std::ssize(reply));
  }

  std::map<std::string, std::string> files_;
  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  std::thread thread_;
};

class Hub : public testing::Test {
 protected:
  Hub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN",
          "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "XDG_CACHE_HOME"}) {
      set(name, "");
    }
    set("HF_HOME", scratch.path());
    set("HF_ENDPOINT", server.url + "/");
    set("no_proxy", "*");
  }

  ~Hub() override {
    for (const auto& [name, value] : saved) {
      EXPECT_EQ(value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str()), 0);
    }
  }

  void set(const std::string& name, const std::string& value) {
    const char* old = std::getenv(name.c_str());
    saved.emplace(name, old == nullptr ? std::nullopt : std::optional<std::string>(old));
    ASSERT_EQ(setenv(name.c_str(), value.c_str(), 1), 0);
  }

  static auto resolving(const std::string& name, const HubOptions& options = {}) {
    return [name, options] { resolve_model(name, options); };
  }

  ScratchFolder scratch;
  std::map<std::string, std::optional<std::string>> saved;
  LoopbackHub server{{{"config.json", "{}"},
                      {"tokenizer.json", ""},
                      {"model.safetensors.index.json", R"({"weight_map": {"a": "one", "b": "two"}})"},
                      {"one", "1"},
                      {"two", "22"}}};
  std::filesystem::path snapshot = scratch / "hub/models--owner--model/snapshots/c0";
};

TEST_F(Hub, PathsNeverReachTheHub) {
  EXPECT_EQ(resolve_model("tests/fixtures", {}), "tests/fixtures");
  for (const char* name : {"", "./model", "../model", "/absent/model", "a/b/c", "model/", "~/model",
                           "a/model.h5", "config.json", "a b", "a--b", "a?b"}) {
    EXPECT_THAT(resolving(name), throws_naming<InputError>(name, "no such file or folder"));
  }
  EXPECT_EQ(server.requests, 0);
}

TEST_F(Hub, WeightsComeOnlyWhenAskedFor) {
  EXPECT_EQ(resolve_model("owner/model", {.weights = false}), snapshot);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(snapshot), {}), 2);
  EXPECT_EQ(resolve_model("owner/model", {.weights = false, .download = false}), snapshot);
  EXPECT_THAT(resolving("owner/model", {.download = false}), throws_naming<InputError>("model.safetensors"));

  EXPECT_EQ(resolve_model("owner/model", {}), snapshot);
  EXPECT_EQ(read_file(snapshot / "two"), "22");
}

TEST_F(Hub, TheCacheAloneServesWithoutDownloadOrOffline) {
  EXPECT_THAT(resolving("owner/model", {.download = false}), throws_naming<InputError>("not in the cache"));
  EXPECT_EQ(server.requests.exchange(0), 0);
  resolve_model("owner/model", {});
  server.requests = 0;
  EXPECT_EQ(resolve_model("owner/model", {}), snapshot);
  EXPECT_EQ(server.requests.exchange(0), 1) << "only to learn the newest commit";

  EXPECT_EQ(resolve_model("owner/model", {.download = false}), snapshot);
  set("HF_HUB_OFFLINE", "True");
  EXPECT_EQ(resolve_model("owner/model", {}), snapshot);
  std::filesystem::remove(std::filesystem::canonical(snapshot / "two"));
  EXPECT_THAT(resolving("owner/model"), throws_naming<InputError>("HF_HUB_OFFLINE", "lacks \"two\""));
  EXPECT_EQ(server.requests, 0);

  set("HF_HUB_OFFLINE", "0");
  EXPECT_EQ(read_file(resolve_model("owner/model", {}) / "two"), "22");
}

TEST_F(Hub, TheCacheIsWhereHuggingFaceKeepsIt) {
  set("HF_HOME", "");
  set("HOME", "/home/user");
  EXPECT_EQ(hub_cache_folder(), "/home/user/.cache/huggingface/hub");
  set("XDG_CACHE_HOME", "/cache");
  EXPECT_EQ(hub_cache_folder(), "/cache/huggingface/hub");
  set("HF_HOME", "~/hf");
  EXPECT_EQ(hub_cache_folder(), "/home/user/hf/hub");
  set("HF_HUB_CACHE", "/models");
  EXPECT_EQ(hub_cache_folder(), "/models");
}

TEST_F(Hub, WrongSettingsAreNamedButNotShown) {
  set("HF_TOKEN", "secret\r\nX-Other: 1");
  EXPECT_THAT(resolving("owner/model"),
              testing::ThrowsMessage<InputError>(
                  testing::AllOf(testing::HasSubstr("token"), testing::Not(testing::HasSubstr("secret")))));
  set("HF_TOKEN", "");
  set("HF_ENDPOINT", "file://" + scratch.path().string());
  EXPECT_THAT(resolving("owner/model"), throws_naming<InputError>("HF_ENDPOINT", "https://"));
  EXPECT_EQ(server.requests, 0);
}

}  // namespace
}  // namespace infer_dist::weights
