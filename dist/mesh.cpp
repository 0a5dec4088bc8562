#include "dist/mesh.h"

#include <algorithm>
#include <map>

namespace infer_dist::dist {

std::vector<int> order_ranks(std::span<const std::string> hosts, int32_t tensor_size) {
  std::map<std::string_view, size_t> indices;
  std::vector<std::vector<int>> nodes;
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    const auto [entry, added] = indices.try_emplace(hosts[rank], nodes.size());
    if (added) nodes.emplace_back();
    nodes[entry->second].push_back(rank);
  }
  std::vector<int> order;
  std::vector<int> left_over;
  for (const std::vector<int>& node : nodes) {
    const auto whole_groups_end = node.end() - std::ssize(node) % tensor_size;
    order.insert(order.end(), node.begin(), whole_groups_end);
    left_over.insert(left_over.end(), whole_groups_end, node.end());
  }
  const bool has_first_rank = !left_over.empty() && left_over.front() == 0;
  order.insert(has_first_rank ? order.begin() : order.end(), left_over.begin(), left_over.end());
  return order;
}

Mesh::Mesh(HostGroup& world, const Layout& layout, std::span<const std::string> hosts) {
  const std::vector<int> order = order_ranks(hosts, layout.tensor);
  const auto place = static_cast<int>(std::ranges::find(order, world.rank()) - order.begin());
  const int replica_size = layout.tensor * layout.stages;
  tensor = world.split(place / layout.tensor, place);
  replica = world.split(place / replica_size, place);
  pipeline = replica->split(tensor->rank(), place);
  peers = world.split(replica->rank(), place);
}

}  // namespace infer_dist::dist
