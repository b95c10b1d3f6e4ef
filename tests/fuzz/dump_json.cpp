// The JSON dumps of PyTorch's flight recorder, from their bytes to a verdict.
#include "dumps.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::replay_dumps(fuzz::as_text(data, size), '{');
  return 0;
}
