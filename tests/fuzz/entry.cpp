// What libFuzzer calls. The build names the target in FUZZ_TARGET.

#include <cstdint>

#include "tests/fuzz/fuzz_target.h"

namespace infer_dist {

FuzzTarget FUZZ_TARGET();

const FuzzTarget& chosen_fuzz_target() {
  static const FuzzTarget target = FUZZ_TARGET();
  return target;
}

}  // namespace infer_dist

// `--seeds=FOLDER` writes the seeds there. libFuzzer passes over flags with two dashes.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  constexpr std::string_view flag = "--seeds=";
  const std::vector<std::string>& seeds = infer_dist::chosen_fuzz_target().seeds;
  for (int index = 1; index < *count; ++index) {
    const std::string_view argument = (*arguments)[index];
    if (!argument.starts_with(flag)) continue;
    for (size_t seed = 0; seed < seeds.size(); ++seed)
      infer_dist::write_file_atomically(fmt::format("{}/seed-{}", argument.substr(flag.size()), seed),
                                        seeds[seed]);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  infer_dist::chosen_fuzz_target().run_or_refuse({reinterpret_cast<const char*>(data), size});
  return 0;
}
