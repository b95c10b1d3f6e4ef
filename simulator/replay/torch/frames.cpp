#include "replay/torch/frames.hpp"

#include <array>

#include "support/text.hpp"

namespace rw::replay::torch {
namespace {

constexpr std::size_t longest_path = 4096;

struct Part {
  std::string_view folder;
  const char* name;
};

// The first that fits counts. A user's own folder may well be called torch, too.
constexpr std::array<Part, 15> parts_of_torch{{
    {"torch/nn/parallel/", "DistributedDataParallel"},
    {"torch/nn/modules/_functions", "SyncBatchNorm"},
    {"torch/distributed/fsdp/", "FSDP"},
    {"torch/distributed/tensor/", "DTensor"},
    {"torch/distributed/pipelining/", "pipelining"},
    {"torch/distributed/checkpoint/", "distributed checkpoint"},
    {"torch/autograd/graph", "backward"},
    {"torch/distributed/", nullptr},
    {"torch/autograd/", nullptr},
    {"torch/nn/", nullptr},
    {"torch/optim/", nullptr},
    {"torch/utils/", nullptr},
    {"torch/amp/", nullptr},
    {"torch/multiprocessing/", nullptr},
    {"torch/_", nullptr},
}};

bool has(std::string_view path, std::string_view part) {
  return path.find(part) != std::string_view::npos;
}

}  // namespace

FrameReader::File FrameReader::classify(std::string_view path) {
  using Owner = File::Owner;
  const bool is_typed_in = path == "<stdin>" || path == "<string>" || path.starts_with("<ipython");
  if (path.size() > longest_path || !(path.ends_with(".py") || is_typed_in)) return {};
  if (path.ends_with("torch/distributed/distributed_c10d.py")) return {Owner::c10d};
  for (const Part& part : parts_of_torch) {
    const std::size_t at = path.rfind(part.folder);
    if (at == 0 || (at != std::string_view::npos && path[at - 1] == '/')) {
      return {Owner::runtime, nullptr, part.name};
    }
  }
  if (has(path, "-packages/torch/")) return {};
  if (has(path, "/site-packages/") || has(path, "/dist-packages/") || path == "<string>") {
    return {Owner::package, intern(path)};
  }
  return has(path, "/lib/python3") || has(path, "/lib64/python3") ? File{}
                                                                  : File{Owner::user, intern(path)};
}

Caller FrameReader::read(const Value& frames) {
  Caller caller;
  for (const Value& frame : frames.items()) {
    const std::string_view path = frame["filename"].text();
    if (path.empty()) continue;
    const auto [known, is_new] = files_.try_emplace(path.data());
    if (is_new) known->second = classify(path);
    const File& file = known->second;
    if (file.owner == File::Owner::c10d) {
      const std::string_view function = frame["name"].text();
      caller.blocks = caller.blocks || function == "send" || function == "recv";
    }
    if (caller.via == nullptr) caller.via = file.via;
    const bool is_users = file.owner == File::Owner::user;
    if (is_users || (file.owner == File::Owner::package && caller.site.file == nullptr)) {
      const Value line = frame["line"];
      const bool has_line =
          line.kind == Value::Kind::integer && line.number > 0 && line.number <= INT32_MAX;
      caller.site = {file.path, has_line ? static_cast<std::uint32_t>(line.number) : 0};
    }
    if (is_users) break;
  }
  return caller;
}

}  // namespace rw::replay::torch
