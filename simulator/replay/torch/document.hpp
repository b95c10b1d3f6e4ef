// Plain data from a JSON or pickle file: numbers, texts, lists and dictionaries.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

#include "support/failure.hpp"

namespace rw::replay::torch {

// docs/replay.md states these.
inline constexpr std::size_t most_file_bytes = std::size_t{256} << 20;
inline constexpr std::size_t most_values = std::size_t{32} << 20;
inline constexpr std::size_t most_nesting = 32;
inline constexpr std::size_t most_values_a_byte = 16;  // with a pickle's references written out
inline constexpr std::size_t most_members = std::size_t{4} << 20;  // of all groups together

/// `format` goes on from the file's name, as in "is truncated".
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(RW_ERROR_INVALID_ARGUMENT, format, std::forward<Args>(args)...);
}

[[noreturn]] void reject_nesting();

struct Container;

struct Value {
  enum class Kind : std::uint8_t { nothing, boolean, integer, real, text, list, dictionary };

  Kind kind = Kind::nothing;
  std::uint32_t length = 0;  // of a text, and otherwise 0
  union {
    std::int64_t number = 0;  // a real's is not kept
    const char* characters;
    Container* container;
  };

  static Value of(Kind kind, std::int64_t number = 0) { return {kind, 0, {number}}; }
  /// It does not copy the text.
  static Value of(std::string_view text) {
    Value value{Kind::text, static_cast<std::uint32_t>(text.size()), {}};
    value.characters = text.data();
    return value;
  }

  [[nodiscard]] bool is_container() const { return kind == Kind::list || kind == Kind::dictionary; }

  /// These are empty for a value of another kind. A dictionary's keys and values alternate.
  [[nodiscard]] std::string_view text() const {
    return kind == Kind::text ? std::string_view(characters, length) : std::string_view();
  }
  [[nodiscard]] std::span<const Value> items() const;

  /// Nothing unless this is a dictionary with that key.
  [[nodiscard]] Value operator[](std::string_view key) const;
};

struct Container {
  std::pmr::vector<Value> items;
  std::size_t weight = 0;  // the values in it with references written out, once that is measured
  std::size_t depth = 0;   // likewise
};

inline std::span<const Value> Value::items() const {
  return is_container() ? std::span<const Value>(container->items) : std::span<const Value>();
}

// Inline, so that a literal key is compared as a few words.
[[gnu::always_inline]] inline Value Value::operator[](std::string_view key) const {
  if (kind != Kind::dictionary) return {};
  const std::span<const Value> pairs = items();
  for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (pairs[i].length == key.size() &&
        std::memcmp(pairs[i].characters, key.data(), key.size()) == 0)
      return pairs[i + 1];
  }
  return {};
}

/// Owns containers and texts, and frees them at once.
class Document {
 public:
  Document() = default;
  /// Uses `room` first.
  explicit Document(std::span<std::byte> room) : arena_(room.data(), room.size()) {}

  Value make(Value::Kind kind, std::span<const Value> items = {});
  Value copy(std::string_view text);

  /// Throws once there are too many.
  void count_value() {
    if (++values_ > most_values) reject_count();
  }

 private:
  [[noreturn]] static void reject_count();

  std::pmr::monotonic_buffer_resource arena_;
  std::size_t values_ = 0;
};

/// Both throw a `Failure` that says what is wrong. The result may point into `bytes`.
Value parse_json(std::string_view bytes, Document& document);
/// Knows only the opcodes that build plain data, so nothing can be imported or called.
Value parse_pickle(std::string_view bytes, Document& document);

}  // namespace rw::replay::torch
