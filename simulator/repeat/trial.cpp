#include "repeat/trial.hpp"

#include "engine/engine.hpp"
#include "repeat/transcript.hpp"

namespace rw::sim {

void Trial::prepare(Engine& engine, std::uint32_t job) const {
  if (schedule != nullptr) engine.follow(*schedule, job);
  if (transcript != nullptr) transcript->listen_to(engine, job);
}

}  // namespace rw::sim
