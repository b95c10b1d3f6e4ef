// Finding the fault in a scene. Whatever is not known is taken to go on, so a finding is a proof.
#pragma once

#include "watchdog/scene.hpp"

namespace rw::watchdog {

struct Proof {
  Finding finding;
  std::vector<const Scene::Group*> groups;  // those with calls that it holds up
};

/// A mismatch, or else a call that waits for a rank that has left, or else a deadlock among the
/// processes whose statements are unchanged. `failed_group` is as for the scene.
std::optional<Proof> find_fault(const Scene& scene, std::uint64_t failed_group);

/// Whether there would be a deadlock, were all statements unchanged and no thread free.
bool looks_deadlocked(const Scene& scene);

}  // namespace rw::watchdog
