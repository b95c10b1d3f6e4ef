#pragma once

#include <doctest/doctest.h>
#include <netinet/in.h>

#include <functional>
#include <future>
#include <vector>

#include "rendezvous/rendezvous.hpp"
#include "rendezvous/socket.hpp"
#include "support/command.hpp"
#include "support/failure.hpp"

namespace test {

using namespace std::chrono_literals;

/// A test that would wait this long hangs instead of passing by a timeout.
inline constexpr std::chrono::nanoseconds for_ever = 24h;

/// A loopback port that nothing listens on, and that the kernel gives to nobody else meanwhile.
class ReservedPort {
 public:
  ReservedPort() {
    const int on = 1;
    setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    const rw::net::Address any = rw::net::resolve({"127.0.0.1", 0}).front();
    REQUIRE(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&any.storage), any.size) == 0);
  }

  [[nodiscard]] rw::Endpoint endpoint() const {
    return {"127.0.0.1", rw::net::local_port(socket_)};
  }
  [[nodiscard]] std::string url() const { return "tcp://" + endpoint().text(); }

 private:
  rw::Descriptor socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

inline rw::JoinRequest request_for(int index, int count, const std::string& url) {
  return {{index, count}, 1, "the usual", url, nullptr, for_ever};
}

inline std::future<rw::Membership> start_join(const rw::JoinRequest& request) {
  return std::async(std::launch::async, rw::join_job, request);
}

inline void check_fails(const std::function<void()>& action, rw_status status,
                        std::string_view reason) {
  try {
    action();
    FAIL_CHECK("no failure, instead of: ", reason);
  } catch (const rw::Failure& failure) {
    const std::string message = failure.what();
    INFO(message);
    CHECK(failure.status == status);
    CHECK_MESSAGE(contains(message, reason), reason);
  }
}

inline void check_join_fails(const rw::JoinRequest& request, rw_status status,
                             std::string_view reason) {
  check_fails([&] { rw::join_job(request); }, status, reason);
}

}  // namespace test
