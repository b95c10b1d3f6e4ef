#include "rendezvous/wire.hpp"

#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::wire {
namespace {

constexpr std::size_t header_size = 13;

void append_number(std::string& bytes, std::size_t number) {
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>((number >> shift) & 0xFF);
}

std::uint32_t number_at(std::string_view bytes, std::size_t offset) {
  std::uint32_t number = 0;
  for (std::size_t i = 0; i < 4; ++i) {
    number |= std::uint32_t{static_cast<unsigned char>(bytes[offset + i])} << (8 * i);
  }
  return number;
}

}  // namespace

void append(std::string& bytes, const Message& message) {
  bytes += static_cast<char>(message.kind);
  append_number(bytes, message.id);
  append_number(bytes, message.key.size());
  append_number(bytes, message.value.size());
  bytes += message.key;
  bytes += message.value;
}

Parsed parse(std::string_view bytes) {
  if (bytes.empty()) return {};
  const auto kind = static_cast<Kind>(bytes[0]);
  if (kind < Kind::set || kind > Kind::full) return {std::nullopt, 0, true};
  if (bytes.size() < header_size) return {};
  const std::size_t key_size = number_at(bytes, 5);
  const std::size_t value_size = number_at(bytes, 9);
  if (key_size > longest_key || value_size > largest_value) return {std::nullopt, 0, true};
  const std::size_t size = header_size + key_size + value_size;
  if (bytes.size() < size) return {};
  return {Message{kind, number_at(bytes, 1), bytes.substr(header_size, key_size),
                  bytes.substr(header_size + key_size, value_size)},
          size, false};
}

void check_sizes(std::string_view key, std::string_view value) {
  if (key.size() > longest_key || value.size() > largest_value) {
    fail(RW_ERROR_INVALID_ARGUMENT,
         "a key of {} bytes with a value of {} is too large for the store; keep keys within {} "
         "bytes and values within {}",
         key.size(), value.size(), longest_key, largest_value);
  }
}

std::optional<std::int64_t> add_to(std::string& counter, std::int64_t amount) {
  const std::optional<std::int64_t> before = counter.empty() ? 0 : parse_integer(counter);
  std::int64_t sum = 0;
  if (!before || __builtin_add_overflow(*before, amount, &sum)) return std::nullopt;
  counter = std::to_string(sum);
  return sum;
}

void refuse_add(std::string_view key) {
  fail(RW_ERROR_INVALID_ARGUMENT,
       "cannot add to the store's key \"{}\": it holds no counter, or the sum overflows; use a key "
       "either with set or with add",
       printable(key));
}

}  // namespace rw::wire
