// The memory that the ranks of one host share, and how they signal each other through it.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "analysis/digest.hpp"
#include "platform/futex.hpp"
#include "platform/scheduling.hpp"
#include "support/failure.hpp"

namespace rw {

/// Ranks go through numbered steps together. A step uses the slot of its number modulo this.
inline constexpr std::uint64_t slot_count = 4;

/// A rank's announcement that its data for a step is in place. It is one cache line, so a peer gets
/// the digest of a call and a tiny payload for the price of seeing the step.
struct alignas(64) Notice {
  std::atomic<std::uint64_t> step;
  Digest digest;
  std::array<std::byte, 24> payload;
  std::array<std::byte, 64> padding;  // processors fetch lines in pairs
};

class Board {
 public:
  enum class Exit : std::uint32_t { none, closed, failed };

  /// What each rank of a group of `group_size` maps.
  static std::uint64_t region_bytes(int group_size);

  /// `regions` are those of this host's ranks, in order. The board can be used once every one of
  /// them is known to have made its own.
  Board(std::span<void* const> regions, int rank, int group_size);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] std::uint64_t slot_bytes() const { return slot_bytes_; }

  /// Whether the ranks outnumber the processors that they may run on. All get the same answer.
  [[nodiscard]] bool is_crowded() const;

  [[nodiscard]] Notice& notice(int owner, std::uint64_t step) const {
    return header(owner).notices[step % slot_count];
  }

  [[nodiscard]] std::byte* slot(int owner, std::uint64_t step) const {
    return reinterpret_cast<std::byte*>(&header(owner)) + header_bytes +
           step % slot_count * slot_bytes_;
  }

  /// Announces this rank's step, and wakes the sleepers if it was the last to do so.
  void publish(std::uint64_t step) const {
    notice(rank_, step).step.store(step);  // ordered before the loads, as in `prepare_to_sleep`
    for (const Header* peer : headers_) {
      if (peer->asleep.load() != 0) return wake_if_all_published(step);
    }
  }

  [[nodiscard]] bool has_published(int owner, std::uint64_t step) const {
    return notice(owner, step).step.load() >= step;
  }

  /// Whether every other rank has. Looks up to `patience` more times.
  [[nodiscard]] bool others_published(std::uint64_t step, int patience = 0) const {
    for (int peer = 0; peer < size_; ++peer) {
      if (peer == rank_) continue;
      const std::atomic<std::uint64_t>& published = notice(peer, step).step;
      while (published.load() < step) {
        if (--patience < 0) return false;
        relax_processor();
      }
    }
    return true;
  }

  /// Asks to be woken through the result. Look at the steps and exits once more before sleeping.
  [[nodiscard]] FutexWatch prepare_to_sleep() const;

  /// Tells the others, once, that this rank will publish nothing more.
  void leave(Exit how, const Failure& explanation) const;

  /// The explanation of a rank whose leaving dooms a wait for `step`, or nothing. Step 0 finds only
  /// those that failed.
  [[nodiscard]] std::optional<Failure> find_deserter(std::uint64_t step) const;

 private:
  struct Header {
    std::array<Notice, slot_count> notices;
    FutexWord asleep;
    std::atomic<Exit> exit;
    rw_status status;
    std::uint32_t explanation_bytes;
    std::array<char, 2048> explanation;
    CpuSet cpus;
  };

  static constexpr std::uint64_t header_bytes = 4096;
  static_assert(sizeof(Header) <= header_bytes);

  [[nodiscard]] Header& header(int owner) const {
    return *headers_[static_cast<std::size_t>(owner)];
  }

  void wake_if_all_published(std::uint64_t step) const;
  void wake_all() const;

  std::vector<Header*> headers_;
  int rank_;
  int size_;
  std::uint64_t slot_bytes_;
};

}  // namespace rw
