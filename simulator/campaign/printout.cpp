#include "campaign/printout.hpp"

#include <fmt/core.h>

#include "platform/relay.hpp"

namespace rw::sim {

void Printout::add(int descriptor, std::string_view bytes) {
  constexpr std::size_t most_kept = std::size_t{32} << 20;
  if (bytes.empty()) return;
  pieces_.push_back({descriptor, std::string(bytes)});
  kept_ += bytes.size();
  for (; kept_ > most_kept; pieces_.pop_front()) {
    kept_ -= pieces_.front().bytes.size();
    dropped_ += pieces_.front().bytes.size();
  }
}

void Printout::show() const {
  Outlet output(STDOUT_FILENO);
  Outlet errors(STDERR_FILENO);
  if (dropped_ > 0) {
    errors.write(fmt::format("rankwise: the first {} bytes of output were not kept\n", dropped_));
  }
  for (const Piece& piece : pieces_) {
    (piece.descriptor == STDOUT_FILENO ? output : errors).write(piece.bytes);
  }
}

}  // namespace rw::sim
