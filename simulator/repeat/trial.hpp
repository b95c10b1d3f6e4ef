#pragma once

#include "engine/schedule.hpp"
#include "rank/filling.hpp"

namespace rw::sim {

class Engine;
class Transcript;

/// What sets one run of a program apart from others with the same options.
struct Trial {
  const Schedule* schedule = nullptr;
  Filling filling{};
  Transcript* transcript = nullptr;  // gets every call

  /// Call it for each new engine, with the number of its job.
  void prepare(Engine& engine, std::uint32_t job) const;
};

}  // namespace rw::sim
