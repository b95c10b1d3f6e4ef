// How every connection to one of our listeners begins. Each end proves that it holds the job's
// token by signing the other's random challenge, so the token itself is never sent.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace rw {

/// A listener drops a caller that is not admitted by then, and the oldest of more than so many.
inline constexpr std::chrono::seconds handshake_patience{10};
inline constexpr std::size_t most_strangers = 256;

/// What both ends of a connection must have in common.
struct Credentials {
  std::string protocol;  // with its version, such as "store 2"; sent in the clear
  std::string token{};   // may be empty
  std::string job{};     // anything that tells jobs apart, token or not; never sent
};

/// 128 random bits in hexadecimal.
std::string new_token();

/// It does no I/O and never waits.
class Handshake {
 public:
  enum class Role : std::uint8_t { caller, listener };
  enum class State : std::uint8_t {
    pending,
    admitted,
    refused,  // the other end speaks the protocol, for another token or job
    foreign   // it does not speak the protocol
  };

  Handshake(Role role, Credentials credentials);

  /// Call it once connected and whenever bytes have come. It takes its own bytes, under 100 in all,
  /// from the front of `input`, and appends what is to be sent to `output`, also when it refuses.
  /// What follows its bytes in `input` is the protocol's.
  State advance(std::string& input, std::string& output);

  [[nodiscard]] State state() const { return state_; }

  /// For a caller that was not admitted: what the listener did, to follow "it" in an error.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  bool read_hello(std::string& input);
  void send_hello(std::string& output) const;
  void read_proof(std::string& input, std::string& output);
  [[nodiscard]] std::string proof_of(Role role) const;
  [[nodiscard]] std::string refusal() const;

  Role role_;
  Credentials credentials_;
  State state_ = State::pending;
  bool started_ = false;
  bool other_has_token_ = false;
  std::string own_challenge_;
  std::string other_challenge_;  // empty until its hello has come
  std::string problem_;
};

}  // namespace rw
