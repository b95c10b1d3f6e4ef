// Caller and listener each send a hello: a greeting, '1' or '0' for whether it has a token, and a
// challenge. The caller then sends its proof. Only if that is right does the listener answer with
// its own, so a stranger gets nothing to test guesses against.
#include "rendezvous/handshake.hpp"

#include <unistd.h>

#include "platform/descriptor.hpp"
#include "rendezvous/hmac.hpp"
#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw {
namespace {

using Role = Handshake::Role;

constexpr std::size_t challenge_size = 16;

std::string random_bytes() {
  std::string bytes(challenge_size, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    fail(RW_ERROR_SETUP, "the system gives no random bytes: {}; allow getrandom", error_text());
  }
  return bytes;
}

Role other_than(Role role) { return role == Role::caller ? Role::listener : Role::caller; }

// They differ, so that a server that echoes is not taken for ours.
std::string greeting(Role role, const Credentials& credentials) {
  return fmt::format("rankwise {}{}\n", credentials.protocol, role == Role::caller ? '?' : '!');
}

// Takes the same time wherever they differ.
bool are_equal(std::string_view one, std::string_view other) {
  volatile int difference = 0;
  for (std::size_t i = 0; i < one.size(); ++i) difference = difference | (one[i] ^ other[i]);
  return difference == 0;
}

}  // namespace

std::string new_token() {
  std::string token;
  for (const char byte : random_bytes()) {
    token += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return token;
}

Handshake::Handshake(Role role, Credentials credentials)
    : role_(role), credentials_(std::move(credentials)), own_challenge_(random_bytes()) {}

Handshake::State Handshake::advance(std::string& input, std::string& output) {
  if (!std::exchange(started_, true) && role_ == Role::caller) send_hello(output);
  if (state_ != State::pending) return state_;
  if (other_challenge_.empty()) {
    if (!read_hello(input)) return state_;
    if (role_ == Role::caller) {
      output += proof_of(role_);
    } else {
      send_hello(output);
    }
  }
  read_proof(input, output);
  return state_;
}

void Handshake::send_hello(std::string& output) const {
  output += greeting(role_, credentials_);
  output += credentials_.token.empty() ? '0' : '1';
  output += own_challenge_;
}

bool Handshake::read_hello(std::string& input) {
  const std::string expected = greeting(other_than(role_), credentials_);
  if (!expected.starts_with(std::string_view(input).substr(0, expected.size()))) {
    state_ = State::foreign;
    problem_ = fmt::format("answered \"{}\"", printable(input.substr(0, 40)));
    return false;
  }
  const std::size_t size = expected.size() + 1 + challenge_size;
  if (input.size() < size) return false;
  other_has_token_ = input[expected.size()] != '0';
  other_challenge_ = input.substr(expected.size() + 1, challenge_size);
  input.erase(0, size);
  return true;
}

void Handshake::read_proof(std::string& input, std::string& output) {
  if (input.size() < hmac_size) return;
  const bool is_right = are_equal(proof_of(other_than(role_)), input);
  input.erase(0, hmac_size);
  if (role_ == Role::listener) output += is_right ? proof_of(role_) : std::string(hmac_size, '\0');
  state_ = is_right ? State::admitted : State::refused;
  if (!is_right) problem_ = refusal();
}

std::string Handshake::proof_of(Role role) const {
  const std::string challenges =
      role_ == Role::caller ? own_challenge_ + other_challenge_ : other_challenge_ + own_challenge_;
  return hmac_sha256(credentials_.token,
                     greeting(role, credentials_) + challenges + credentials_.job);
}

std::string Handshake::refusal() const {
  if (credentials_.token.empty()) {
    return other_has_token_ ? "asks for a token, and RANKWISE_TOKEN is not set here"
                            : "belongs to another job";
  }
  return other_has_token_ ? "has another RANKWISE_TOKEN, or belongs to another job"
                          : "has no token, though RANKWISE_TOKEN is set here";
}

}  // namespace rw
