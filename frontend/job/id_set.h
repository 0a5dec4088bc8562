#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace infer_dist::frontend {

// Detects duplicate request ids. It stores only their 64-bit hashes, at 11 to 22 bytes per id. Among a
// million distinct ids, the chance of a false duplicate is 3 in 100 million.
class IdSet {
 public:
  // Returns false if `id` has been inserted before.
  bool insert(std::string_view id);

 private:
  uint64_t& slot_for(uint64_t hash);

  std::vector<uint64_t> slots_ = std::vector<uint64_t>(64);  // open addressing; 0 marks an empty slot
  size_t size_ = 0;
};

}  // namespace infer_dist::frontend
