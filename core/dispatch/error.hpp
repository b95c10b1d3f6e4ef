#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>

#include "rankwise/rankwise.h"
#include "support/failure.hpp"

struct rw_error : rw::Failure {
  explicit rw_error(const rw::Failure& failure) : Failure(failure) {}
};

namespace rw {

using ErrorPtr = std::unique_ptr<rw_error>;

[[noreturn, gnu::cold]] inline void throw_and_free(rw_error* error) {
  const ErrorPtr owner(error);
  throw Failure(*error);
}

/// The exception being handled, for the caller to own.
[[gnu::cold, gnu::noinline]] inline rw_error* current_error() {
  return std::make_unique<rw_error>(current_failure()).release();
}

/// Throws an error that a plugin or a store returned, if it returned one.
inline void check(rw_error* returned) {
  if (returned != nullptr) throw_and_free(returned);
}

/// Runs `body` at a C boundary, where an exception must become an error.
template <class Body>
rw_error* guarded(Body&& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T& require(T* pointer, const char* what) {
  if (pointer == nullptr) {
    fail(RW_ERROR_INVALID_ARGUMENT, "the {} is null, empty or moved from; pass a live one", what);
  }
  return *pointer;
}

/// Where a public struct ended when it was first released. No caller's is smaller.
template <class Struct>
inline constexpr std::size_t first_size = Struct::has_no_first_size;
template <>
inline constexpr std::size_t first_size<rw_op> = offsetof(rw_op, batch) + sizeof(std::uint64_t);
template <>
inline constexpr std::size_t first_size<rw_store> = offsetof(rw_store, release) + sizeof(void*);
template <>
inline constexpr std::size_t first_size<rw_config> = offsetof(rw_config, world_ranks) +
                                                     sizeof(void*);

/// A caller's struct that begins with its size, as this version lays it out. It refers to the
/// caller's unless that is older, so it must not outlive the call.
template <class Struct>
class Sized {
 public:
  Sized(const Struct* given, const char* name) : read_(&require(given, name)) {
    std::uint32_t size = 0;
    std::memcpy(&size, given, sizeof size);
    if (size != sizeof(Struct)) adapt(size, name);
  }
  Sized(const Sized&) = delete;
  Sized& operator=(const Sized&) = delete;

  operator const Struct&() const { return *read_; }

 private:
  [[gnu::cold, gnu::noinline]] void adapt(std::size_t size, const char* name) {
    if (size < first_size<Struct>) {
      fail(RW_ERROR_INVALID_ARGUMENT, "the {0} has a struct_size of {1}; set it to sizeof({0})",
           name, size);
    }
    const auto* bytes = reinterpret_cast<const char*>(read_);
    const std::size_t known = std::min(size, sizeof(Struct));
    if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
      fail(RW_ERROR_UNSUPPORTED, "the {} sets a field of a newer Rankwise; upgrade the library",
           name);
    }
    copy_ = {};
    std::memcpy(&copy_, bytes, known);
    copy_.struct_size = sizeof(Struct);
    read_ = &copy_;
  }

  const Struct* read_;
  Struct copy_;  // left unset for a caller of this version
};

/// Reads a struct from a caller of any version. Fields that the caller's lacks are zero.
template <class Struct>
Sized<Struct> read_sized(const Struct* given, const char* name) {
  return {given, name};
}

}  // namespace rw
