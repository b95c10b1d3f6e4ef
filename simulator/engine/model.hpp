// What each modelled backend does. docs/simulator.md has the same as a table.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "analysis/call.hpp"
#include "rankwise/report.hpp"

namespace rw::sim {

using rankwise::sim::Model;

struct Rules {
  /// Everything on a communicator runs in order, on streams and device memory, and tags are
  /// ignored. Otherwise only collectives, and transfers with one peer and tag, keep their order.
  bool on_gpu;
  bool first_contact_blocks;
  /// A send of up to this many bytes ends without its recv. Negative if none does.
  std::int64_t eager_bytes;
};

constexpr Rules rules_of(Model model) {
  // UCX's real limit varies with version and transport; this is below all that were measured.
  if (model == Model::ucx) return {false, false, 4096};
  return {model == Model::nccl, model == Model::nccl, -1};
}

enum class Effect : std::uint8_t { completes, hangs, fails };

struct Consequence {
  Effect effect;
  std::string note;
};

/// What the backend does when `calls` disagree. A send comes before its recv, and ranks that have
/// not arrived are null.
Consequence consequence_of(Model model, FindingKind kind, std::span<const Call* const> calls);

/// Why a hang of this kind is one on the backend.
std::string hang_note(Model model, FindingKind kind);

/// What becomes of a buffered message that no rank receives.
std::string loss_note(Model model);

}  // namespace rw::sim
