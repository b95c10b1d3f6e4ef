#include "rendezvous/pmix.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>

#include "platform/shared_library.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

// The PMIx standard fixes these layouts and numbers, so its headers are not needed to build.
struct Process {
  std::array<char, 256> job;
  std::uint32_t rank;
};

struct Value {
  std::uint16_t type;
  char* text;  // the first member of a union
};

constexpr std::uint16_t text_type = 3;
constexpr std::array<char, 512> host_key{"pmix.hname"};

template <class Function>
Function* entry(void* library, const char* name) {
  void* found = find_symbol(library, name);
  if (found == nullptr) fail(RW_ERROR_SETUP, "libpmix has no {}", name);
  return reinterpret_cast<Function*>(found);
}

std::string ask() {
  void* library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) throw Failure(RW_ERROR_SETUP, printable(or_empty(dlerror())));
  auto* init = entry<int(Process*, void*, std::size_t)>(library, "PMIx_Init");
  auto* get = entry<int(Process*, const char*, void*, std::size_t, Value**)>(library, "PMIx_Get");
  static auto* const finalize = entry<int(void*, std::size_t)>(library, "PMIx_Finalize");

  Process process{};
  if (const int status = init(&process, nullptr, 0); status != 0) {
    fail(RW_ERROR_SETUP, "PMIx_Init gave {}", status);
  }
  // Not sooner, since an MPI in this process could then not start it again. It counts its users.
  static const pid_t owner = getpid();
  std::atexit([] {
    if (getpid() == owner) finalize(nullptr, 0);
  });
  process.rank = 0;
  Value* value = nullptr;
  const int status = get(&process, host_key.data(), nullptr, 0, &value);
  std::string host;
  if (status == 0 && value->type == text_type && value->text != nullptr) {
    host = value->text;
    std::free(value->text);
  }
  if (status == 0) std::free(value);
  if (host.empty()) fail(RW_ERROR_SETUP, "PMIx_Get gave {}", status);
  return host;
}

}  // namespace

std::string pmix_host_of_process_0() {
  try {
    static const std::string& host = *new std::string(ask());
    return host;
  } catch (const Failure& failure) {
    fail(RW_ERROR_SETUP,
         "cannot learn from mpirun which host has process 0 ({}); name it with `mpirun -x "
         "MASTER_ADDR=HOST`, or put the folder of Open MPI's libpmix.so.2 in LD_LIBRARY_PATH",
         failure.what());
  }
}

}  // namespace rw
