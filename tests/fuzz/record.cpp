// The readers of record files, and of histories from other ranks.
#include "fuzz.hpp"
#include "record/files.hpp"
#include "record/soundness.hpp"
#include "record/view.hpp"
#include "support/failure.hpp"

namespace {

using namespace rw::record;

void check(const History& history) {
  fuzz::require(unsound_part(history) == nullptr, "what was read is in range");
  for (const Event& event : history.events) std::ignore = describe_arguments(event.call);
  const std::string message = encode_history(history);
  fuzz::require(decode_history(message).events.size() == history.events.size(), "it can be sent");
  fuzz::require(read_record(record_bytes(history)).history.has_value(), "its copy opens");
}

void read(std::string_view bytes) {
  const Reading reading = read_record(bytes);
  fuzz::require(reading.problem.empty() == (reading.history && !reading.history->damaged),
                "a problem is told of exactly when there is one");
  if (reading.history) check(*reading.history);
}

void mend_checksum(std::vector<Word>& words, Word first, Word count, Word sum) {
  if (first + count >= words.size()) return;
  for (Word at = first; at < first + count; ++at) sum = checksum_with(sum, words[at]);
  words[first + count] = sum;
}

// So that changes get past the checksums that have fixed places.
std::string mended(std::string_view bytes) {
  std::vector<Word> words(bytes.size() / 8);
  std::memcpy(words.data(), bytes.data(), 8 * words.size());
  mend_checksum(words, 2, 10 + words_for_bytes(words[11] % 128), 3);
  for (Word place = 0; place < wait_slot::count; ++place) {
    mend_checksum(words, Layout::waits + place * wait_slot::words + 1, wait_slot::words - 2, 2);
  }
  std::string problem;
  if (const std::optional<Header> header = read_header(words, problem)) {
    const Word end = std::min<Word>(header->layout.lists(), words.size());
    for (Word at = header->layout.ring(); at < end; at += slot::words) {
      words[at] -= words[at] % seal(1);
      mend_checksum(words, at + 1, slot::words - 2, (words[at] / seal(1) >> 8) + 1);
    }
  }
  return {reinterpret_cast<const char*>(words.data()), 8 * words.size()};
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes = fuzz::as_text(data, size);
  read(bytes);
  if (size >= 8 * header::words) read(mended(bytes));
  std::optional<History> sent;
  try {
    sent = decode_history(bytes);
  } catch (const rw::Failure&) {
    return 0;
  }
  check(*sent);
  return 0;
}
