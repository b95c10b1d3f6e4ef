#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "support/failure.hpp"

namespace rw::sim {

/// What one run printed, kept until it is known whether that run is the one to report. Of a long
/// one, only the end is kept.
struct Printout {
 public:
  void add(int descriptor, std::string_view bytes);
  /// Writes it to this process's standard output and error.
  void show() const;

 private:
  struct Piece {
    int descriptor;
    std::string bytes;
  };

  std::deque<Piece> pieces_;
  std::size_t kept_ = 0;
  std::size_t dropped_ = 0;
};

/// Why a run could not be simulated, with its output, which often says more.
struct FailedRun : Failure {
  FailedRun(const Failure& cause, std::shared_ptr<const Printout> printed)
      : Failure(cause), printout(std::move(printed)) {}

  std::shared_ptr<const Printout> printout;
};

}  // namespace rw::sim
