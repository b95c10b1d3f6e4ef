// A program that outlives lost ranks, with the flaws that such programs tend to have.
#pragma once

#include <stdexcept>
#include <vector>

#include "rankwise/rankwise.hpp"

namespace test {

enum class Flaw : std::uint8_t {
  none,
  trusts_own_step,     // though a collective may have ended on some ranks only
  reuses_the_buffer,   // that the failed call has spoilt
  expects_only_death,  // and no timeout
  recovers_once,
};

inline constexpr int training_steps = 3;

/// False on a rank that the others have gone on without.
inline bool shrink_if_wanted(rankwise::Communicator& comm) {
  try {
    comm = comm.shrink();
    return true;
  } catch (const rankwise::Error&) {
    return false;
  }
}

inline void train(rankwise::Communicator& comm, Flaw flaw) {
  using rankwise::Status;
  std::vector<int> step{0};
  std::vector<float> votes(8);
  for (int recoveries = 0, agreed = 0; step[0] < training_steps;) {
    try {
      const bool is_retry = agreed < recoveries;
      if (is_retry && flaw != Flaw::trusts_own_step) {
        std::vector<int> least{0};
        comm.all_reduce(step, least, rankwise::ReduceOp::min).wait();
        step = least;
      }
      agreed = recoveries;
      if (!is_retry || flaw != Flaw::reuses_the_buffer)
        votes.assign(8, static_cast<float>(step[0]));
      comm.all_reduce(votes).wait();
      if (votes[0] != static_cast<float>(step[0] * comm.size())) {
        throw std::runtime_error("the ranks are at different steps");
      }
      ++step[0];
    } catch (const rankwise::Error& error) {
      if (error.status() == Status::timeout && flaw == Flaw::expects_only_death) throw;
      if (++recoveries > 1 && flaw == Flaw::recovers_once) throw;
      if (!shrink_if_wanted(comm)) return;
    }
  }
}

}  // namespace test
