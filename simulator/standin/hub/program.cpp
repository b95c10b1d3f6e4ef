#include "standin/hub/program.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "platform/executable.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::standin {
namespace {

// Each has a runtime of its own inside, or is the driver.
constexpr std::array gpu_libraries{"libcuda.so",   "libcublas",   "libcudnn",    "libcufft",
                                   "libcurand.so", "libcusolver", "libcusparse", "libnvshmem"};

std::string as_a_shell_finds(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  for (const std::string& folder : split(or_empty(std::getenv("PATH")), ':')) {
    std::error_code ignored;
    std::string path = std::filesystem::path(folder) / name;
    if (std::filesystem::is_regular_file(path, ignored)) return path;
  }
  return name;
}

// Empty if it needs none whose name starts so.
std::string needed(const Executable& program, std::string_view start) {
  const auto found = std::ranges::find_if(
      program.libraries(), [&](const std::string& name) { return name.starts_with(start); });
  return found == program.libraries().end() ? "" : *found;
}

// A static library shows by the texts that it brings along.
bool has_static_runtime(const Executable& program) {
  const bool is_for_gpus =
      program.has_section(".nv_fatbin") || !needed(program, "libnccl.so").empty();
  return is_for_gpus && needed(program, "libcudart.so").empty() &&
         program.has_text("libcuda.so.1") && program.has_text("cudaErrorInsufficientDriver");
}

bool has_static_nccl(const Executable& program) {
  return needed(program, "libnccl.so").empty() && program.has_section(".nv_fatbin") &&
         program.has_text("NCCL_DEBUG_SUBSYS") && program.has_text("ncclCommInitRank");
}

template <class Visit>
void for_each_program(std::span<const std::string> command, Visit visit) {
  for (const std::string& word : command) {
    if (const auto program = Executable::open(as_a_shell_finds(word))) visit(word, *program);
  }
}

}  // namespace

bool calls_nccl(std::span<const std::string> command) {
  bool calls = false;
  for_each_program(command, [&](const std::string&, const Executable& program) {
    if (!needed(program, "librankwise.so").empty()) return;  // its calls go to the `sim` plugin
    calls = calls || !needed(program, "libnccl.so").empty() || has_static_nccl(program);
  });
  return calls;
}

bool calls_cuda(std::span<const std::string> command) {
  bool calls = false;
  for_each_program(command, [&](const std::string&, const Executable& program) {
    calls = calls || !needed(program, "libcudart.so").empty() || has_static_runtime(program);
  });
  return calls;
}

void check_linkage(std::span<const std::string> command) {
  for_each_program(command, [](const std::string& word, const Executable& program) {
    const auto refuse = [&](const std::string& problem, const char* remedy) {
      fail(RW_ERROR_SETUP, "{} {}, which the stand-ins cannot replace; {}", printable(word),
           problem, remedy);
    };
    if (has_static_nccl(program)) refuse("has NCCL linked statically", "link it with -lnccl");
    if (has_static_runtime(program)) {
      refuse("has the CUDA runtime linked statically",
             "link it with `nvcc -cudart shared`, or with -lcudart");
    }
    const std::string runtime = needed(program, "libcudart.so");
    if (!runtime.empty() && runtime != "libcudart.so.12" && runtime != "libcudart.so.13") {
      refuse("needs " + printable(runtime), "build it with CUDA 12 or 13");
    }
    for (const char* start : gpu_libraries) {
      const std::string library = needed(program, start);
      if (!library.empty()) refuse("needs " + printable(library), "run it on a GPU");
    }
  });
}

}  // namespace rw::standin
