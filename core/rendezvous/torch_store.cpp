// A request is a byte for its kind and then its fields, in the host's byte order. A text is its
// 64-bit size and its bytes.
#include "rendezvous/torch_store.hpp"

#include <poll.h>

#include <cstring>

#include "support/failure.hpp"

namespace rw {
namespace {

constexpr char validate_query = 0;
constexpr char set_query = 1;  // it has no reply
constexpr char get_query = 3;
constexpr char wait_query = 6;  // the reply is one byte
constexpr std::uint32_t validation_number = 0x3C85F7CE;
constexpr std::uint64_t longest_note = 4096;

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string field(std::string_view text) {
  return bytes_of<std::uint64_t>(text.size()).append(text);
}

}  // namespace

TorchStore::TorchStore(const Endpoint& server, const Deadline& deadline)
    : server_(server), deadline_(deadline) {
  const std::vector<net::Address> addresses = net::resolve(server);
  int error = 0;
  for (Backoff backoff; !(socket_ = net::connect_to_any(addresses, deadline, error));) {
    if (deadline.passed()) fail_because("cannot be reached (" + error_text(error) + ")");
    backoff.pause(deadline);
  }
  send(validate_query + bytes_of(validation_number));
}

void TorchStore::set(std::string_view key, std::string_view value) {
  send(set_query + field(key) + field(value));
  if (!get(key)) fail_because("does not answer");
}

std::optional<std::string> TorchStore::get(std::string_view key) {
  send(wait_query + bytes_of<std::uint64_t>(1) + field(key));
  if (!receive(1)) return std::nullopt;
  send(get_query + field(key));
  std::uint64_t size = 0;
  const auto size_bytes = receive(sizeof size);
  if (!size_bytes) return std::nullopt;
  std::memcpy(&size, size_bytes->data(), sizeof size);
  if (size > longest_note) fail_because("does not answer as PyTorch's does");
  return receive(size);
}

void TorchStore::send(const std::string& bytes) {
  if (!net::send_all(socket_, bytes, deadline_)) fail_because("hung up");
}

std::optional<std::string> TorchStore::receive(std::size_t size) {
  while (received_.size() < size) {
    if (!net::await(socket_, POLLIN, deadline_)) return std::nullopt;
    if (!net::receive_some(socket_, received_)) fail_because("hung up");
  }
  std::string bytes = received_.substr(0, size);
  received_.erase(0, size);
  return bytes;
}

void TorchStore::fail_because(std::string_view reason) const {
  fail(RW_ERROR_SETUP,
       "torchrun's store at {} {}; leave MASTER_ADDR and MASTER_PORT as torchrun set them, or name "
       "another store with RANKWISE_STORE",
       server_.text(), reason);
}

}  // namespace rw
