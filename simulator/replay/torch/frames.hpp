#pragma once

#include <unordered_map>

#include "rankwise/types.h"
#include "replay/torch/document.hpp"

namespace rw::replay::torch {

/// What an entry's stack says of its call.
struct Caller {
  rw_site site{};             // the user's own line, or else the innermost outside PyTorch
  const char* via = nullptr;  // the part of PyTorch that called for the user
  bool blocks = false;        // it came through `send` or `recv`, and not `isend` or `irecv`
};

/// For the stacks of one document.
class FrameReader {
 public:
  /// `frames` run from the inside out.
  Caller read(const Value& frames);

 private:
  struct File {
    enum class Owner : std::uint8_t { runtime, c10d, package, user };

    Owner owner = Owner::runtime;
    const char* path = nullptr;
    const char* via = nullptr;
  };

  static File classify(std::string_view path);

  std::unordered_map<const char*, File> files_;  // a pickle holds each path once
};

}  // namespace rw::replay::torch
