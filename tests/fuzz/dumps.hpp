#pragma once

#include <algorithm>

#include "fuzz.hpp"
#include "replay/replay.hpp"
#include "replay/torch/job.hpp"
#include "support/failure.hpp"

namespace fuzz {

/// The input is the dumps of ranks 0, 1 and so on, with a separator between them.
inline void replay_dumps(std::string_view input, char first_byte) {
  namespace torch = rw::replay::torch;
  constexpr std::string_view separator = "\n--\n";
  std::map<int, torch::Dump> dumps;
  int ranks = 0;
  bool has_refused = false;
  for (std::size_t start = 0; start < input.size() && ranks < 4; ++ranks) {
    const std::size_t end = std::min(input.find(separator, start), input.size());
    const std::string_view bytes = input.substr(start, end - start);
    start = end + separator.size();
    if (!bytes.starts_with(first_byte)) return;
    try {
      torch::Dump dump = torch::read_dump(bytes);
      if (torch::may_be_of_rank(dump, ranks)) dumps.emplace(ranks, std::move(dump));
    } catch (const rw::Failure&) {
      has_refused = true;
    }
  }
  const bool is_sized = std::ranges::any_of(dumps, [](auto& one) { return one.second.job_size; });
  const auto report = rw::replay::replay(torch::from_dumps(std::move(dumps), ranks), {});
  require(!has_refused || is_sized || report.verdict != rankwise::sim::Verdict::clean,
          "a job with a dump that was refused is not clean");
}

}  // namespace fuzz
