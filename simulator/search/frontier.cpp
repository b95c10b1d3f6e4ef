#include "search/frontier.hpp"

#include <algorithm>

namespace rw::sim {

struct Frontier::Fork {
  Branch run;
  std::vector<Choice> open;  // what it met that no branch above it has settled
};

std::optional<Frontier::Branch> Frontier::next() {
  if (given_ == most_ || (given_ > 0 && forks_.empty())) return std::nullopt;
  if (given_++ == 0) return Branch{};
  const Fork& fork = *forks_.front();
  const Choice& choice = fork.open[place_];
  Branch branch{fork.run.schedule, forks_.front(), place_};
  std::vector<Pin>& pins = branch.schedule.pins;
  const Pin pin{choice.id, answer_};
  pins.insert(std::ranges::lower_bound(pins, pin), pin);
  if (++answer_ < choice.answers) return branch;
  answer_ = 1;
  if (++place_ < fork.open.size()) return branch;
  place_ = 0;
  forks_.pop_front();
  return branch;
}

void Frontier::grow(const Branch& branch, const Trail& trail) {
  if (overflowed()) return;
  std::vector<std::uint64_t> settled;
  for (const Branch* above = &branch; above->from; above = &above->from->run) {
    for (std::size_t i = 0; i <= above->place; ++i) settled.push_back(above->from->open[i].id);
  }
  std::ranges::sort(settled);
  Fork fork{branch, {}};
  for (const Choice& choice : trail.choices) {
    if (choice.repeat >= varied_tests) {
      cut_polling_ = true;
    } else if (!std::ranges::binary_search(settled, choice.id)) {
      fork.open.push_back(choice);
      known_ += choice.answers - 1;
    }
  }
  if (!fork.open.empty()) forks_.push_back(std::make_shared<const Fork>(std::move(fork)));
}

}  // namespace rw::sim
