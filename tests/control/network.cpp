#include "control/network.hpp"

#include <algorithm>

namespace test {

using namespace rw::control;

struct Network::Host final : Wires {
  Host(Network& owner, int index, int count)
      : network(owner),
        process(index),
        node({index, count, index, count, {}, timeout, timeout}, {"", 0, index}, *this, owner.now_),
        member(std::make_shared<Member>(owner.group_, index)) {}

  LinkId call(const Card& card) override {
    const LinkId own = network.pipes_.size();
    network.pipes_.push_back({card.first_rank, process});
    network.pipes_.push_back({process, card.first_rank});
    network.list(own + 1);
    return own;
  }

  void write(LinkId link, std::string_view bytes) override {
    network.pipes_[link ^ 1].writes.emplace_back(bytes);
    network.list(link ^ 1);
  }

  void cut(LinkId link) override {
    network.pipes_[link].is_over = true;
    network.pipes_[link ^ 1].ending = Ending::broken;
    network.list(link ^ 1);
  }

  Network& network;
  int process;
  Node node;
  std::shared_ptr<Member> member;
  bool is_alive = true;
  bool is_stopped = false;
};

Network::Network(int processes, unsigned seed) : random(seed), group_{7, "world", processes, {}} {
  for (int i = 0; i < processes; ++i) hosts_.push_back(std::make_unique<Host>(*this, i, processes));
  for (int i = 0; i < processes && processes > 1; ++i) {
    node(i).overlay.introduce_next({"", 0, (i + 1) % processes});
    deliver_one();
  }
  while (deliver_one()) {
  }
  for (const auto& host : hosts_) {
    if (!host->node.overlay.is_open()) throw std::logic_error("a process did not open");
    host->node.roster.enrol(host->member);
    host->node.roster.opened(*host->member);
  }
  pass(200ms);
}

Network::~Network() = default;

Node& Network::node(int process) { return hosts_[process]->node; }

Network::Member& Network::member(int process) { return *hosts_[process]->member; }

bool Network::is_alive(int process) const { return hosts_[process]->is_alive; }

int Network::links_of(int process) const {
  return static_cast<int>(std::ranges::count_if(
      pipes_, [&](const Pipe& pipe) { return pipe.to == process && !pipe.is_over; }));
}

void Network::close_all(int process) {
  hosts_[process]->is_alive = false;
  for (std::size_t number = 0; number < pipes_.size(); ++number) {
    if (pipes_[number].from != process || !pipes_[number ^ 1].is_admitted) continue;
    if (!pipes_[number].ending) pipes_[number].ending = Ending::closed;
    list(number);
  }
}

void Network::kill(int process) {
  for (Pipe& pipe : pipes_) {
    if (pipe.from != process || pipe.writes.empty() || random() % 2 == 0) continue;
    pipe.writes.resize(random() % pipe.writes.size());
    pipe.ending = Ending::broken;
  }
  close_all(process);
}

void Network::leave(int process) {
  node(process).withdraw(member(process), false);
  node(process).overlay.announce_end(Fate::State::left, 0);
  close_all(process);
}

void Network::set_stopped(int process, bool is_stopped) {
  hosts_[process]->is_stopped = is_stopped;
}

void Network::list(std::size_t pipe) {
  if (!std::exchange(pipes_[pipe].is_listed, true)) ready_.push_back(pipe);
}

bool Network::deliver_one() {
  while (!ready_.empty()) {
    std::swap(ready_[random() % ready_.size()], ready_.back());
    const std::size_t number = ready_.back();
    ready_.pop_back();
    Pipe& pipe = pipes_[number];
    const Host& host = *hosts_[pipe.to];
    if ((pipe.from < first_beyond_) != (pipe.to < first_beyond_) ||
        (host.is_alive && host.is_stopped)) {
      held_.push_back(number);
      continue;
    }
    pipe.is_listed = false;
    if (pipe.is_over) continue;
    deliver(number);
    return true;
  }
  return false;
}

void Network::deliver(std::size_t number) {
  Pipe& pipe = pipes_[number];
  if (!is_alive(pipe.to)) {
    pipe.is_over = true;
    if (!pipe.is_admitted && !pipes_[number ^ 1].ending)
      pipes_[number ^ 1].ending = Ending::refused;
    return list(number ^ 1);
  }
  Overlay& overlay = node(pipe.to).overlay;
  overlay.set_time(now_);
  if (!pipe.is_admitted && pipe.ending != Ending::refused) {
    pipe.is_admitted = true;
    overlay.admitted(number);
    if (!is_alive(pipe.from) && !pipe.ending) pipe.ending = Ending::broken;
  } else if (!pipe.writes.empty()) {
    const std::string bytes = std::move(pipe.writes.front());
    pipe.writes.pop_front();
    overlay.received(number, bytes);
  } else if (pipe.ending) {
    pipe.is_over = true;
    overlay.ended(number, *pipe.ending, "");
  }
  if (!pipe.writes.empty() || pipe.ending) list(number);
  settle(pipe.to);
}

void Network::settle(int process) {
  node(process).settle();
  for (const Roster::Sentence& sentence : node(process).roster.take_sentences()) {
    sentence.member->fail(node(process).roster.annotated(*sentence.member, sentence.failure));
  }
}

void Network::tick() {
  ready_.insert(ready_.end(), held_.begin(), held_.end());
  held_.clear();
  while (deliver_one()) {
  }
  now_ += tick_interval;
  for (const auto& host : hosts_) {
    if (!host->is_alive || host->is_stopped) continue;
    host->node.overlay.set_time(now_);
    host->node.tick();
    settle(host->process);
  }
}

void Network::pass(std::chrono::milliseconds time) {
  for (; time > 0ms; time -= tick_interval) tick();
}

}  // namespace test
