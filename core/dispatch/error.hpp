#pragma once

#include <algorithm>
#include <cstring>
#include <memory>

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

/// Reads a struct that begins with its size, from a caller of any version.
template <class Struct>
const Struct& read_sized(const Struct* given, const char* name) {
  const std::size_t size = require(given, name).struct_size;
  if (size < sizeof(Struct)) {
    fail(RW_ERROR_INVALID_ARGUMENT, "the {0} has a struct_size of {1}; set it to sizeof({0})", name,
         size);
  }
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (std::any_of(bytes + sizeof(Struct), bytes + size, [](char byte) { return byte != 0; })) {
    fail(RW_ERROR_UNSUPPORTED, "the {} sets a field of a newer Rankwise; upgrade the library",
         name);
  }
  return *given;
}

}  // namespace rw
