#include "engine/step.h"

#include <cstring>

#include "core/error.h"

namespace infer_dist {
namespace {

template <typename T>
void append_list(std::string& bytes, const std::vector<T>& list) {
  const size_t count = list.size();
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  if (count > 0) bytes.append(reinterpret_cast<const char*>(list.data()), count * sizeof(T));
}

void take_bytes(std::string_view& bytes, void* destination, size_t count) {
  if (count > bytes.size()) throw Error("a step arrived incomplete");
  if (count > 0) std::memcpy(destination, bytes.data(), count);
  bytes.remove_prefix(count);
}

template <typename T>
std::vector<T> take_list(std::string_view& bytes) {
  size_t count = 0;
  take_bytes(bytes, &count, sizeof count);
  std::vector<T> list(count);
  take_bytes(bytes, list.data(), count * sizeof(T));
  return list;
}

}  // namespace

std::string serialize(const Step& step) {
  std::string bytes;
  append_list(bytes, step.sequences);
  append_list(bytes, step.token_ids);
  append_list(bytes, step.rows);
  append_list(bytes, step.new_pages);
  return bytes;
}

Step deserialize_step(std::string_view bytes) {
  return {take_list<StepSequence>(bytes), take_list<int32_t>(bytes), take_list<StepRow>(bytes),
          take_list<int32_t>(bytes)};
}

}  // namespace infer_dist
