#include <sys/wait.h>

#include <random>

#include "rendezvous/handshake.hpp"
#include "rendezvous/hmac.hpp"
#include "rendezvous/joining.hpp"
#include "rendezvous/tcp_server.hpp"

namespace test {
namespace {

using rw::Handshake;
using State = Handshake::State;

std::string hexadecimal(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

// The values are from Python's `hmac`, and the lengths straddle SHA-256's padding and block.
TEST_CASE("the signature is HMAC-SHA-256") {
  const auto sign = [](std::size_t key, std::size_t message) {
    return hexadecimal(rw::hmac_sha256(std::string(key, 'k'), std::string(message, '\xE9')));
  };
  CHECK(sign(0, 0) == "b613679a0814d9ec772f95d778c35fc5ff1697c493715653c6c712144292c5ad");
  CHECK(sign(32, 55) == "083146bf4fb14c9278a084d8936d735672a539b3809b60e68668a3ebe14c3418");
  CHECK(sign(64, 56) == "7b40727ff5847d8a4af39a885728bf78d9e9a6ddd0b054e249ad7f0d8f23be93");
  CHECK(sign(65, 64) == "b00e0c1c5ed5336808e0bc84e0739833fbad9f0be4690c1595781c7295b6ace0");
  CHECK(sign(200, 999) == "955327354a0eda040398a3b6d5ce493ec50220be9078ce236be8d9d2be99e6be");
}

struct End {
  Handshake handshake;
  std::string input{};
  std::string said{};
  std::size_t delivered = 0;
};

// Moves bytes between the two in random pieces until both are silent.
void converse(End& one, End& other, std::mt19937& random) {
  const auto pass = [&](End& from, End& to) {
    from.handshake.advance(from.input, from.said);
    const std::string piece = from.said.substr(from.delivered, 1 + random() % 40);
    from.delivered += piece.size();
    to.input += piece;
    return piece.size();
  };
  while (pass(one, other) + pass(other, one) > 0) {
  }
}

TEST_CASE("both ends are admitted exactly if token and job are the same, however the bytes come") {
  std::mt19937 random(1);
  const std::vector<std::string> choices{"", "a secret token", "a secret token ", "another"};
  for (int round = 0; round < 200; ++round) {
    const auto pick = [&] {
      return rw::Credentials{"test 1", choices[random() % 4], choices[random() % 2]};
    };
    const rw::Credentials first = pick();
    const rw::Credentials second = random() % 2 == 0 ? first : pick();
    End caller{{Handshake::Role::caller, first}};
    End listener{{Handshake::Role::listener, second}};
    converse(caller, listener, random);
    const bool same = first.token == second.token && first.job == second.job;
    CHECK((caller.handshake.state() == (same ? State::admitted : State::refused)));
    CHECK((listener.handshake.state() == caller.handshake.state()));
    CHECK_FALSE(contains(caller.said + listener.said, "secret"));
  }
}

TEST_CASE("what was overheard admits nobody a second time") {
  std::mt19937 random(1);
  const rw::Credentials credentials{"test 1", "token"};
  End caller{{Handshake::Role::caller, credentials}};
  End listener{{Handshake::Role::listener, credentials}};
  converse(caller, listener, random);
  std::string output;
  Handshake later_listener(Handshake::Role::listener, credentials);
  CHECK((later_listener.advance(caller.said, output) == State::refused));
  CHECK(output.ends_with(std::string(rw::hmac_size, '\0')));
  Handshake later_caller(Handshake::Role::caller, credentials);
  CHECK((later_caller.advance(listener.said, output) == State::refused));
}

TEST_CASE("a store tells a caller with another key what differs, and serves on") {
  const auto check = [](const rw::StoreKey& served, const rw::StoreKey& given, const char* reason) {
    const rw::TcpStoreServer server({"127.0.0.1", 0}, served);
    const rw::Endpoint endpoint{"127.0.0.1", server.port()};
    check_fails([&] { rw::connect_tcp_store(endpoint, for_ever, given); }, RW_ERROR_SETUP, reason);
    CHECK(rw::connect_tcp_store(endpoint, for_ever, served)->add("counter", 2) == 2);
    CHECK(server.tally().refusals == 1);
  };
  check({"token"}, {}, "asks for a token, and RANKWISE_TOKEN is not set here");
  check({}, {"token"}, "has no token, though RANKWISE_TOKEN is set here");
  check({"token"}, {"Token"}, "has another RANKWISE_TOKEN");
  check({"", "7.0"}, {"", "7.1"}, "belongs to another job");
}

TEST_CASE("a private socket joins only processes of one user") {
  if (geteuid() != 0) {
    MESSAGE("skipped: only root can act as a second user");
    return;
  }
  const rw::Endpoint endpoint{"rankwise-test-" + rw::new_token(), 0, true};
  const rw::Descriptor listener = rw::net::listen_on(endpoint);
  const rw::net::Address address = rw::net::resolve(endpoint).front();
  int error = 0;
  const pid_t child = fork();
  if (child == 0) {
    if (setuid(65534) != 0) _exit(2);
    _exit(!rw::net::connect_to(address, rw::Deadline(for_ever), error) && error == EACCES ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK_FALSE(rw::net::accept_from(listener, error));
  CHECK(error == EACCES);
  CHECK(rw::net::connect_to(address, rw::Deadline(for_ever), error));
  CHECK(rw::net::accept_from(listener, error));
}

}  // namespace
}  // namespace test
