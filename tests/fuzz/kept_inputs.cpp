// Stands in for libFuzzer's `main`: runs the target once on each file of a folder.
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <vector>

#include "fuzz.hpp"

int main(int argc, char** argv) {
  fuzz::require(argc == 2, "the one argument is a folder of inputs");
  const std::set<std::filesystem::path> paths(std::filesystem::directory_iterator(argv[1]), {});
  fuzz::require(!paths.empty(), "the folder has inputs");
  for (const std::filesystem::path& path : paths) {
    std::fprintf(stderr, "%s\n", path.filename().c_str());
    std::ifstream file(path, std::ios::binary);
    fuzz::require(file.is_open(), "the input can be read");
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
