#pragma once

#include <string>

namespace rw {

/// Loads a library for good. Throws a `Failure` with the reason.
void* open_shared_library(const std::string& path);

/// Null if there is none. A null `library` searches the program and what it loaded at start.
void* find_symbol(void* library, const char* name);

/// The folder of the library or program that holds `address`, with links resolved.
std::string library_folder(const void* address);

}  // namespace rw
