#include "platform/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

// The dynamic loader maps a truncated file without looking, and then dies of SIGBUS.
void require_whole_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) fail(RW_ERROR_SETUP, "it cannot be read");
  const auto size = static_cast<std::uint64_t>(file.tellg());
  const auto read_at = [&](std::uint64_t offset, auto& value) {
    return offset <= size && file.seekg(static_cast<std::streamoff>(offset)) &&
           file.read(reinterpret_cast<char*>(&value), sizeof value);
  };
  ElfW(Ehdr) header{};
  if (!read_at(0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    fail(RW_ERROR_SETUP, "it is not a shared library");
  }
  if (header.e_phentsize != sizeof(ElfW(Phdr))) return;  // for another machine, as dlopen will say
  for (std::uint64_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    if (!read_at(header.e_phoff + i * sizeof segment, segment) || segment.p_offset > size ||
        segment.p_filesz > size - segment.p_offset) {
      fail(RW_ERROR_SETUP, "the file is truncated");
    }
  }
}

// A library found by a relative path is named by it, so resolve that before the program moves.
const std::filesystem::path starting_folder = [] {
  std::error_code removed;
  return std::filesystem::current_path(removed);
}();

}  // namespace

void* open_shared_library(const std::string& path) {
  require_whole_file(path);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) throw Failure(RW_ERROR_SETUP, printable(or_empty(dlerror())));
  return library;
}

void* find_symbol(void* library, const char* name) {
  return dlsym(library == nullptr ? RTLD_DEFAULT : library, name);
}

std::string library_folder(const void* address) {
  Dl_info info{};
  if (dladdr(address, &info) == 0 || info.dli_fname == nullptr) return starting_folder;
  std::error_code unreadable;
  return std::filesystem::weakly_canonical(starting_folder / info.dli_fname, unreadable)
      .parent_path();
}

}  // namespace rw
