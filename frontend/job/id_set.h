#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace infer_dist {

// The ids seen so far, as 64-bit hashes: 11 to 22 bytes an id. Among a million different ids, two are
// taken for the same with a chance of 3 in 100 million.
class IdSet {
 public:
  // False when `id` is there already.
  bool insert(std::string_view id);

 private:
  uint64_t& slot_for(uint64_t hash);

  std::vector<uint64_t> slots_ = std::vector<uint64_t>(64);  // a power of two; zero is empty
  size_t size_ = 0;
};

}  // namespace infer_dist
