#include "runtime/placement/placement.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <sstream>

#include "dist/agreement.h"
#include "dist/world.h"
#include "kernels/attention/backend_names.h"
#include "runtime/placement/arithmetic.h"
#include "runtime/placement/host_resources.h"

namespace infer_dist::runtime {
namespace {

// Serialises a site for `gather_texts`, one field per line.
std::string site_text(const RankSite& site) {
  std::string text = fmt::format("{}\n{}\n{}\n", site.host, site.absence, site.broken ? "broken" : "");
  for (const std::string& uuid : site.gpus) text += uuid + "\n";
  return text;
}

RankSite parse_site(const std::string& text) {
  std::istringstream lines(text);
  RankSite site;
  std::string line;
  std::getline(lines, site.host);
  std::getline(lines, site.absence);
  std::getline(lines, line);
  site.broken = !line.empty();
  while (std::getline(lines, line)) site.gpus.push_back(line);
  return site;
}

// --device auto falls back to the CPU only if no rank has a GPU and no rank's driver is broken. It is an
// error if only some ranks have a GPU.
bool chooses_gpus(const std::vector<RankSite>& sites, DeviceChoice choice) {
  if (choice == DeviceChoice::cpu) return false;
  const auto without = [](const RankSite& site) { return site.gpus.empty(); };
  auto lacking = std::ranges::find_if(sites, &RankSite::broken);
  if (lacking == sites.end()) {
    if (choice == DeviceChoice::automatic && std::ranges::all_of(sites, without)) return false;
    lacking = std::ranges::find_if(sites, without);
  }
  if (lacking == sites.end()) return true;
  throw InputError("rank {} on {} has no GPU: {}. --device cpu runs without one.", lacking - sites.begin(),
                   lacking->host, lacking->absence);
}

}  // namespace

GpuAssignment assign_gpus(const std::vector<RankSite>& sites, DeviceChoice choice, bool share) {
  if (!chooses_gpus(sites, choice)) return {};
  // Ranks that see the fewest GPUs choose first, so that others do not take their only one.
  std::vector<size_t> turns(sites.size());
  std::iota(turns.begin(), turns.end(), 0);
  std::ranges::sort(turns, {}, [&](size_t rank) { return std::pair(sites[rank].gpus.size(), rank); });

  GpuAssignment assignment{std::vector<int>(sites.size())};
  std::map<std::string, int> users;
  for (const size_t rank : turns) {
    const RankSite& site = sites[rank];
    const auto gpu =
        std::ranges::min_element(site.gpus, {}, [&](const std::string& uuid) { return users[uuid]; });
    if (users[*gpu]++ > 0 && !share) {
      throw InputError(
          "rank {} has no GPU of its own: {} runs {} ranks, and this one sees {} GPU{}. Start one rank for "
          "each GPU, or pass --share-gpu (slow, for checking).",
          rank, site.host, std::ranges::count(sites, site.host, &RankSite::host), site.gpus.size(),
          site.gpus.size() == 1 ? "" : "s");
    }
    assignment.ordinals[rank] = static_cast<int>(gpu - site.gpus.begin());
  }
  for (size_t rank = 0; rank < sites.size(); ++rank) {
    const std::string& uuid = sites[rank].gpus[assignment.ordinals[rank]];
    assignment.hidden_peers |= std::ranges::any_of(sites, [&](const RankSite& peer) {
      return peer.host == sites[rank].host && std::ranges::count(peer.gpus, uuid) == 0;
    });
  }
  return assignment;
}

namespace {

Placement choose_device(Communicator& world, const DeviceConfig& device) {
  kernels::DeviceSurvey survey;
  RankSite own;
  dist::run_together(world, [&] {
    if (device.kind != DeviceChoice::cpu) survey = kernels::survey_cuda_devices();
    own = {dist::host_name(), {}, survey.absence, survey.broken};
    for (const kernels::CudaDevice& gpu : survey.devices) own.gpus.push_back(gpu.uuid);
  });
  std::vector<RankSite> sites;
  for (const std::string& text : dist::gather_texts(world, site_text(own))) sites.push_back(parse_site(text));
  GpuAssignment assignment;
  dist::run_together(world, [&] {
    assignment = assign_gpus(sites, device.kind, device.share_gpu);
    if (assignment.ordinals.empty() && kernels::needs_gpu(device.attention_backend)) {
      throw InputError(
          "--attention-backend {} needs a GPU, but {}",
          kernels::attention_backend_name(device.attention_backend),
          device.kind == DeviceChoice::cpu ? "--device is cpu" : "there is none: " + own.absence);
    }
  });

  Placement placement;
  for (const RankSite& site : sites) placement.hosts.push_back(site.host);
  placement.node_rank = static_cast<int>(
      std::ranges::count(sites.begin(), sites.begin() + world.rank(), own.host, &RankSite::host));
  placement.node_size = static_cast<int>(std::ranges::count(sites, own.host, &RankSite::host));
  placement.single_host = placement.node_size == world.size();
  if (assignment.ordinals.empty()) {
    if (device.kind == DeviceChoice::automatic) placement.notes.push_back("using the CPU: " + own.absence);
    return placement;
  }

  placement.gpu = survey.devices[assignment.ordinals[world.rank()]];
  std::map<std::string, int> users;
  for (int rank = 0; rank < world.size(); ++rank) ++users[sites[rank].gpus[assignment.ordinals[rank]]];
  placement.ranks_on_gpu = users[placement.gpu->uuid];
  placement.any_gpu_shared = std::ssize(users) < world.size();
  if (placement.any_gpu_shared)
    placement.notes.emplace_back("ranks share a GPU, so collectives are very slow");
  if (assignment.hidden_peers) {
    placement.notes.emplace_back(
        "warning: ranks cannot see each other's GPUs, which can cost NCCL its direct paths; under SLURM, ask "
        "for --gpus-per-node rather than --gpus-per-task");
  }
  return placement;
}

}  // namespace

Placement place_rank(Communicator& world, const DeviceConfig& device, bool reproducible) {
  Placement placement = choose_device(world, device);
  if (reproducible) {
    placement.reproducible_on = agree_on_arithmetic(world, placement.gpu, device.attention_backend);
    placement.notes.push_back("reproducible: " + placement.reproducible_on);
  }
  placement.threads = claim_cpus(world, placement);
  if (placement.gpu)
    placement.gpu_started =
        std::async(std::launch::async, kernels::start_cuda_device, placement.gpu->ordinal);
  return placement;
}

}  // namespace infer_dist::runtime
