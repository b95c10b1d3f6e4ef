#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace rw {

inline constexpr std::size_t hmac_size = 32;

/// HMAC (RFC 2104) over SHA-256 (FIPS 180-4). It is here so that the core brings no OpenSSL into a
/// process that may have loaded another.
std::string hmac_sha256(std::string_view key, std::string_view message);

}  // namespace rw
