#include "launcher/model_files.h"

#include <algorithm>

#include "core/nvtx_range.h"
#include "dist/agreement.h"
#include "dist/world.h"
#include "models/decoder.h"
#include "text/utf8.h"
#include "weights/hub.h"
#include "weights/loader.h"
#include "weights/random_weights.h"

namespace infer_dist {
namespace {

std::string display_name(const std::string& given) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::canonical(given, error);
  if (error) return given;
  if (std::filesystem::is_regular_file(path, error) &&
      (path.filename() == "model.h5" || path.filename() == "config.json")) {
    path = path.parent_path();
  }
  return repair_utf8(path.filename().string());
}

ModelFiles read_model(const std::filesystem::path& path, const Options& options) {
  ModelFiles model{display_name(options.model),
                   options.random_weights ? open_documents_only(path) : open_checkpoint(path)};
  const std::optional<std::string> config = model.checkpoint->document("config.json");
  if (!config) throw InputError("{} has no config.json", path.string());
  try {
    model.spec = read_decoder_spec(*config);
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }

  const Graph graph = build_decoder(model.spec, {.context_length = 1}, model.checkpoint.get());
  if (options.random_weights)
    model.random_weights = make_random_weights(*model.checkpoint, tensors_of(graph));
  check_weights(model.weights(), weights_of(graph));
  return model;
}

// One name can lead to other files on another node. An identity may take reading, so only the first rank at
// each place finds it.
void require_same_model(Communicator& world, const std::filesystem::path& path,
                        const Checkpoint& checkpoint) {
  std::error_code ignored;
  const std::string place = host_name() + ':' + std::filesystem::canonical(path, ignored).string();
  const std::vector<std::string> places = gather_texts(world, place);
  if (std::ranges::count(places, place) == world.size()) return;
  const bool first_here = std::ranges::find(places, place) - places.begin() == world.rank();
  std::string identity;
  run_together(world, [&] {
    if (first_here) identity = checkpoint.identity();
  });
  const std::string expected = broadcast_text(world, identity, 0);
  run_together(world, [&] {
    if (first_here && identity != expected)
      throw InputError("the model at {} is not the one that rank 0 has at {}", place, places.front());
  });
}

}  // namespace

ModelFiles open_model(Communicator& world, const Options& options) {
  const NvtxRange range("open model");
  std::filesystem::path path;
  run_on_first(world, [&] {
    path = resolve_model(options.model, {.weights = !options.random_weights, .progress = stderr});
  });
  ModelFiles model;
  run_together(world, [&] {
    if (world.rank() != 0)
      path = resolve_model(options.model, {.weights = !options.random_weights, .download = false});
    model = read_model(path, options);
  });
  require_same_model(world, path, *model.checkpoint);
  return model;
}

}  // namespace infer_dist
