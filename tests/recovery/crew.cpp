#include "recovery/crew.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "rankwise/types.h"
#include "rendezvous/socket.hpp"
#include "support/text.hpp"

namespace test {
namespace {

constexpr std::chrono::seconds patience(90);

bool has(const std::vector<int>& ranks, int rank) { return std::ranges::count(ranks, rank) > 0; }

}  // namespace

const std::vector<Transport>& transports() {
  static const std::vector<Transport> all{
      {"gloo", "gloo"},
      {"ucx over shared memory", "ucx"},
      {"ucx over TCP", "ucx", {{"UCX_TLS", "tcp,self"}}},
#ifdef NCCL_BUILT
      {"nccl", "nccl"},
#endif
  };
  return all;
}

Crew::Crew(const Transport& transport, const Plan& plan) : ranks_(plan.ranks) {
  std::vector<std::string> words{built("bin/tests/survivor"), folder_.path(),
                                 std::to_string(plan.seed), std::to_string(plan.ranks_left)};
  words.insert(words.end(), plan.fates.begin(), plan.fates.end());
  Environment environment = transport.environment;
  environment.emplace_back("RANKWISE_BACKEND", transport.backend);
  environment.emplace_back("RANKWISE_TIMEOUT", plan.timeout);
  // Longer than `patience`, so that a death that only this would end is a hang.
  environment.emplace_back("RANKWISE_CONNECT_TIMEOUT", "5m");
  if (transport.backend == "nccl") {
    words.insert(words.begin(),
                 {built("bin/rankwise"), "run", "--standin", "-n", std::to_string(ranks_),
                  "--max-failures", std::to_string(ranks_ - plan.ranks_left)});
    commands_.emplace_back(words, environment);
    return;
  }
  const int port = rw::net::local_port(rw::net::listen_on({"127.0.0.1", 0}));
  environment.emplace_back("RANKWISE_STORE", "tcp://127.0.0.1:" + std::to_string(port));
  environment.emplace_back("WORLD_SIZE", std::to_string(ranks_));
  for (int rank = 0; rank < ranks_; ++rank) {
    environment.emplace_back("RANK", std::to_string(rank));
    commands_.emplace_back(words, environment);
  }
}

std::vector<std::string> Crew::lines(int rank, const std::string& word) const {
  std::vector<std::string> found;
  std::ifstream diary(folder_ / std::to_string(rank));
  for (std::string line; std::getline(diary, line) && !diary.eof();) {
    if (line.starts_with(word))
      found.push_back(line.substr(std::min(word.size() + 1, line.size())));
  }
  return found;
}

void Crew::await(int rank, const std::string& word) const {
  const rw::Deadline deadline(patience);
  for (rw::Backoff backoff; lines(rank, word).empty(); backoff.pause(deadline)) {
    if (!deadline.passed() && lines(rank, "ended").empty()) continue;
    throw std::runtime_error("rank " + std::to_string(rank) + " never wrote " + word + story());
  }
}

void Crew::await_all(const std::string& word) const {
  for (int rank = 0; rank < ranks_; ++rank) await(rank, word);
}

void Crew::signal(int rank, int number) const { kill(std::stoi(lines(rank, "pid").at(0)), number); }

void Crew::finish() {
  try {
    for (Command& command : commands_) outcomes_.push_back(command.finish(patience));
  } catch (const std::runtime_error& hang) {
    throw std::runtime_error(hang.what() + story());
  }
}

std::string Crew::story() const {
  std::string text = "\n";
  for (int rank = 0; rank < ranks_; ++rank) {
    std::ifstream diary(folder_ / std::to_string(rank));
    for (std::string line; std::getline(diary, line);) {
      text += "rank " + std::to_string(rank) + ": " + line + "\n";
    }
  }
  for (const Outcome& outcome : outcomes_) {
    text += "status " + std::to_string(outcome.status) + "\n" + outcome.output;
  }
  return text;
}

std::vector<int> Crew::all_but(const std::vector<int>& victims) const {
  std::vector<int> survivors;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!has(victims, rank)) survivors.push_back(rank);
  }
  return survivors;
}

void Crew::check_survivors(const std::vector<int>& victims) const {
  INFO(story());
  const std::vector<int> survivors = all_but(victims);
  std::string members;
  for (const int rank : survivors) members += (members.empty() ? "" : " ") + std::to_string(rank);
  for (int rank = 0; rank < ranks_; ++rank) CHECK(lines(rank, "wrong").empty());
  for (const int rank : survivors) {
    CAPTURE(rank);
    CHECK(lines(rank, "done").size() == 1);
    const std::vector<std::string> groups = lines(rank, "shrank");
    CHECK((!groups.empty() && groups.back() == members));
    CHECK(groups == lines(survivors[0], "shrank"));
    if (std::ssize(outcomes_) == ranks_) CHECK(outcomes_[rank].status == 0);
  }
  if (outcomes_.size() == 1) CHECK(outcomes_[0].status == 0);
}

Clock::time_point Crew::check_named(const std::vector<int>& victims) const {
  INFO(story());
  Clock::time_point last;
  for (const int rank : all_but(victims)) {
    CAPTURE(rank);
    std::vector<std::string> errors = lines(rank, "failed");
    if (errors.empty()) errors = lines(rank, "ended");
    CHECK_FALSE(errors.empty());
    if (errors.empty()) continue;
    const std::vector<std::string> fields = rw::split(errors[0], ' ');
    last = std::max(last, Clock::time_point(Clock::duration(std::stoll(fields[0]))));
    CHECK(fields[1] == "status=" + std::to_string(RW_ERROR_PEER_LOST));
    bool is_named = false;
    for (const std::string& lost : rw::split(fields[2].substr(5), ',')) {
      if (lost.empty()) continue;
      CHECK(has(victims, std::stoi(lost)));
      is_named |= contains(errors[0], "rank " + lost);
    }
    CHECK(is_named);
  }
  return last;
}

}  // namespace test
