// The input is appended to the file of a store that is open.
#include <filesystem>
#include <fstream>

#include "fuzz.hpp"
#include "rendezvous/stores.hpp"
#include "support/failure.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fs = std::filesystem;
  std::string folder = fs::temp_directory_path() / "rankwise-fuzz-XXXXXX";
  fuzz::require(mkdtemp(folder.data()) != nullptr, "a folder can be made");
  const std::string path = folder + "/store";
  bool is_corrupt = false;
  {
    const auto store = rw::open_file_store(path, std::chrono::hours(1));
    std::ofstream(path, std::ios::app | std::ios::binary) << fuzz::as_text(data, size);
    try {
      store->set("key", "value");
      const auto other = rw::open_file_store(path, std::chrono::hours(1));
      fuzz::require(other->get("key", {}) == "value", "what is set can be read");
      other->add("counter", 1);
    } catch (const rw::Failure& failure) {
      is_corrupt = failure.status == RW_ERROR_SETUP;
    }
  }
  fuzz::require(fs::exists(path) == is_corrupt, "the file is removed unless it is corrupt");
  fs::remove_all(folder);
  return 0;
}
