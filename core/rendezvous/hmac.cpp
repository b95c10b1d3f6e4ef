#include "rendezvous/hmac.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace rw {
namespace {

using Word = std::uint32_t;
using State = std::array<Word, 8>;

constexpr std::size_t block_size = 64;

// SHA-256's constants: the first 32 bits after the point in a root of each of the first primes.
template <std::size_t count>
constexpr std::array<Word, count> roots_of_primes(int degree) {
  __extension__ using Big = unsigned __int128;
  std::array<Word, count> words{};
  unsigned prime = 1;
  for (Word& word : words) {
    for (unsigned divisor = 0; divisor != prime;) {
      ++prime;
      for (divisor = 2; prime % divisor != 0;) ++divisor;
    }
    Big root = 0;
    for (Big bit = Big{1} << 35; bit != 0; bit >>= 1) {
      Big power = 1;
      for (int i = 0; i < degree; ++i) power *= root | bit;
      if (power <= Big{prime} << (32 * degree)) root |= bit;
    }
    word = static_cast<Word>(root);
  }
  return words;
}

constexpr State initial_state = roots_of_primes<8>(2);
constexpr std::array<Word, 64> round_constants = roots_of_primes<64>(3);

void compress(State& state, std::string_view block) {
  using std::rotr;
  std::array<Word, 64> schedule{};
  for (std::size_t i = 0; i < block_size; ++i) {
    schedule[i / 4] = schedule[i / 4] << 8 | static_cast<unsigned char>(block[i]);
  }
  for (std::size_t i = 16; i < schedule.size(); ++i) {
    const Word far = schedule[i - 15];
    const Word near = schedule[i - 2];
    schedule[i] = schedule[i - 16] + (rotr(far, 7) ^ rotr(far, 18) ^ far >> 3) + schedule[i - 7] +
                  (rotr(near, 17) ^ rotr(near, 19) ^ near >> 10);
  }
  State mixed = state;
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    const auto [a, b, c, d, e, f, g, h] = mixed;
    const Word first = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) +
                       round_constants[i] + schedule[i];
    const Word second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    mixed = {first + second, a, b, c, d + first, e, f, g};
  }
  for (std::size_t i = 0; i < state.size(); ++i) state[i] += mixed[i];
}

void append_big_endian(std::string& bytes, std::uint64_t number, int size) {
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size) & 0xFF);
}

std::string sha256(std::string bytes) {
  const std::uint64_t bits = bytes.size() * 8;
  bytes += '\x80';
  while (bytes.size() % block_size != block_size - 8) bytes += '\0';
  append_big_endian(bytes, bits, 8);
  State state = initial_state;
  for (std::size_t start = 0; start < bytes.size(); start += block_size) {
    compress(state, std::string_view(bytes).substr(start, block_size));
  }
  std::string digest;
  for (const Word word : state) append_big_endian(digest, word, 4);
  return digest;
}

}  // namespace

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::string block = key.size() > block_size ? sha256(std::string(key)) : std::string(key);
  block.resize(block_size);
  const auto keyed = [&](char pad, std::string_view text) {
    std::string bytes = block;
    for (char& byte : bytes) byte = static_cast<char>(byte ^ pad);
    return sha256(bytes.append(text));
  };
  return keyed('\x5c', keyed('\x36', message));
}

}  // namespace rw
