// A compact encoding for messages between the processes of one job. A struct takes part through a
// function `fields(archive, value)` that passes its members to `archive`.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "support/failure.hpp"
#include "support/small_vector.hpp"
#include "support/text.hpp"

namespace rw {

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class WireWriter {
 public:
  template <class... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

  std::string bytes;

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      fields(*this, const_cast<T&>(value));  // one `fields` serves both directions
    }
  }

  void put(const char* lasting) { put_all(or_empty(lasting)); }
  void put(const std::string& text) { put_all(text); }

  template <class T, class Allocator>
  void put(const std::vector<T, Allocator>& values) {
    put_all(values);
  }

  template <class T, std::size_t Inline>
  void put(const SmallVector<T, Inline>& values) {
    put_all(values);
  }

  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }

  template <class T>
  void put(const std::shared_ptr<const T>& value) {
    put(value != nullptr);
    if (value) put(*value);
  }

  template <class... Kinds>
  void put(const std::variant<Kinds...>& value) {
    put(static_cast<std::uint8_t>(value.index()));
    std::visit([this](const auto& held) { this->put(held); }, value);
  }

  template <class Range>
  void put_all(const Range& values) {
    using T = typename Range::value_type;
    put(std::uint64_t{values.size()});
    if constexpr (Scalar<T>) {
      if (values.empty()) return;
      bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    } else {
      for (const T& value : values) put(value);
    }
  }
};

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }

  template <class T>
  T read() {
    T value{};
    get(value);
    return value;
  }

 private:
  [[noreturn]] static void malformed() {
    fail(RW_ERROR_BACKEND,
         "a message from another process is malformed; check that all processes "
         "use one version of Rankwise");
  }

  void require(std::uint64_t count, std::size_t size) const {
    if (count > rest_.size() / size) malformed();
  }

  void take(void* to, std::size_t size) {
    require(size, 1);
    if (size > 0) std::memcpy(to, rest_.data(), size);
    rest_.remove_prefix(size);
  }

  template <class T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      take(&value, sizeof value);
    } else {
      fields(*this, value);
    }
  }

  void get(bool& value) { value = read<std::uint8_t>() != 0; }

  void get(const char*& lasting) {
    const auto text = read<std::string>();
    lasting = text.empty() ? nullptr : intern(text);
  }

  void get(std::string& text) { get_all(text); }

  template <class T, class Allocator>
  void get(std::vector<T, Allocator>& values) {
    get_all(values);
  }

  template <class T, std::size_t Inline>
  void get(SmallVector<T, Inline>& values) {
    get_all(values);
  }

  template <class T>
  void get(std::optional<T>& value) {
    value.reset();
    if (read<bool>()) get(value.emplace(T{}));
  }

  template <class T>
  void get(std::shared_ptr<const T>& value) {
    value = read<bool>() ? std::make_shared<const T>(read<T>()) : nullptr;
  }

  template <class... Kinds>
  void get(std::variant<Kinds...>& value) {
    const auto index = read<std::uint8_t>();
    std::uint8_t candidate = 0;
    const bool known =
        ((candidate++ == index && (get(value.template emplace<Kinds>()), true)) || ...);
    if (!known) malformed();
  }

  template <class Range>
  void get_all(Range& values) {
    using T = typename Range::value_type;
    const auto count = read<std::uint64_t>();
    require(count, Scalar<T> ? sizeof(T) : 1);
    values.resize(count);
    if constexpr (Scalar<T>) {
      take(values.data(), count * sizeof(T));
    } else {
      for (T& value : values) get(value);
    }
  }

  std::string_view rest_;
};

template <class Archive>
void fields(Archive& archive, rw_site& site) {
  archive(site.file, site.line);
}

template <class... Values>
std::string encode(const Values&... values) {
  WireWriter writer;
  writer(values...);
  return std::move(writer.bytes);
}

}  // namespace rw
