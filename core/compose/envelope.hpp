#pragma once

#include <vector>

#include "analysis/digest.hpp"
#include "compose/levels.hpp"

namespace rw {

/// The first exchange of a collective that goes by messages. It combines every rank's digest in
/// messages that are the same whatever each has called, and a short call's data rides along, so
/// that checking it costs nothing.
class Envelope {
 public:
  static constexpr std::uint64_t capacity = kibibyte;

  Envelope(int rank, int size) : rank_(rank), size_(size) {}

  /// `digest` is null on every rank or on none. `call` must last until `unpack`.
  void pack(const Collective& call, const Digest* digest);

  [[nodiscard]] bool carries_data() const { return carries_data_; }

  Task exchange(const Team& team);
  Task exchange(const Levels& levels);

  /// After the exchange.
  [[nodiscard]] bool agreed() const { return own_.conflict == 0 && own_.digest.is_balanced(); }

  /// Writes the output, if it `carries_data` and the ranks `agreed`.
  void unpack() const;

 private:
  struct Contents {
    Digest digest;
    std::uint64_t conflict;
    std::array<std::byte, capacity> data;
  };

  static std::byte* bytes_of(Contents& contents) { return reinterpret_cast<std::byte*>(&contents); }

  /// `out` may be either.
  void merge(Contents& out, const Contents& lower, const Contents& higher) const;

  int rank_;
  int size_;
  const Collective* call_ = nullptr;
  bool carries_data_ = false;
  bool reduces_on_the_way_ = false;
  std::uint64_t data_bytes_ = 0;
  std::uint64_t message_bytes_ = 0;
  Contents own_{};
  Contents arrived_{};
  std::vector<std::byte> neighbours_;  // their messages, on a leader
};

}  // namespace rw
