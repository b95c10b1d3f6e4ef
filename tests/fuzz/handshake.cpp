// The input is what a stranger says to each end, in pieces as long as its first byte.
#include "rendezvous/handshake.hpp"

#include "fuzz.hpp"
#include "rendezvous/wire.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using rw::Handshake;
  if (size == 0) return 0;
  const std::size_t piece = data[0] + 1U;
  for (const auto role : {Handshake::Role::caller, Handshake::Role::listener}) {
    Handshake handshake(role, {rw::wire::protocol, "token"});
    std::string input;
    std::string output;
    for (std::size_t at = 1; at < size; at += piece) {
      input += fuzz::as_text(data, size).substr(at, piece);
      if (handshake.advance(input, output) != Handshake::State::pending) break;
      fuzz::require(at < 100, "a stranger is judged within 100 bytes");
    }
    fuzz::require(handshake.state() != Handshake::State::admitted, "a stranger is not admitted");
    fuzz::require(output.size() < 100, "a stranger is told little");
  }
  return 0;
}
