// How the data of each collective passes through the slots of a board.
#pragma once

#include "compose/collective.hpp"
#include "shared/board.hpp"

namespace rw {

/// Cuts a call into chunks, one a step. For each, a rank first stages what others need of its input
/// and, once all have, takes what it needs of theirs. Reductions combine in rank order.
///
/// Moving a cache line between cores is what costs, and a core that reads a line fresh from another
/// tends to get it for itself. So wherever a line has one reader, that reader writes it next.
class Staging {
 public:
  Staging(const Board& board, bool crowded);

  /// Chunk c is step `first_step` + c. The result of RW_AVG is divided by `divisor`.
  void plan(const Collective& call, std::uint64_t first_step, int divisor);

  /// The chunks that this rank's buffers need, at least one. Only uneven calls differ among ranks.
  [[nodiscard]] std::uint64_t chunks() const { return chunks_; }

  /// Whether `take` leaves results that the other ranks must `collect`.
  [[nodiscard]] bool returns_results() const { return route_ == Route::there_and_back; }

  void stage(std::uint64_t chunk) const;
  void take(std::uint64_t chunk) const;
  void collect(std::uint64_t chunk) const;

  /// Takes the cache lines that the next call will stage into, if it is as short as this one.
  void prepare_next_call() const;

 private:
  enum class Route : std::uint8_t {
    to_all,          // a rank has one thing for whoever wants it
    to_each,         // it has a part for each rank
    there_and_back,  // each rank reduces a share of the chunk, and returns it to the others
  };

  struct Share {
    std::uint64_t offset;
    std::uint64_t bytes;
  };

  void choose_route();
  [[nodiscard]] std::uint64_t piece_of(std::uint64_t bytes, std::uint64_t most) const;
  [[nodiscard]] std::uint64_t longest_part() const;
  [[nodiscard]] std::byte* cell(int from, int to, std::uint64_t chunk) const;
  [[nodiscard]] Share share(int reducer, std::uint64_t chunk) const;
  [[nodiscard]] bool has_output(int rank) const;

  template <class Visit>
  void for_each_part(const std::uint64_t* counts, std::uint64_t chunk, Visit visit) const;

  void write_cell(std::byte* cell, const std::byte* from, std::uint64_t bytes) const;
  void write_output(std::uint64_t offset, const std::byte* from, std::uint64_t bytes) const;
  void take_moved(std::uint64_t chunk) const;
  void reduce_into(std::byte* out, const std::byte* own, std::uint64_t bytes,
                   std::uint64_t chunk) const;
  void reduce_share(std::uint64_t chunk) const;

  const Board& board_;
  int rank_;
  int size_;
  bool crowded_;
  std::uint64_t whole_bytes_;  // the most that a rank stages in a step
  std::uint64_t cell_bytes_;   // the most for one other rank
  std::uint64_t most_reduced_by_all_;

  Collective call_;
  std::uint64_t first_step_ = 0;
  std::uint64_t part_bytes_ = 0;  // of an even call
  std::uint64_t chunk_bytes_ = 0;
  std::uint64_t chunks_ = 0;
  int divisor_ = 1;
  Route route_ = Route::to_all;
  bool fits_notice_ = false;
  bool streams_ = false;
};

}  // namespace rw
