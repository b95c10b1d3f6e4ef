// What an admitted process can say on the control links. The input is a series of steps, each a
// byte that chooses what happens, a length, and that many bytes.
#include <set>

#include "control/node.hpp"
#include "fuzz.hpp"

namespace {

using namespace std::chrono_literals;
using namespace rw::control;

constexpr int processes = 5;

class CheckedWires final : public Wires {
 public:
  LinkId call(const Card& /*card*/) override { return *open.insert(++last).first; }

  void write(LinkId link, std::string_view bytes) override {
    fuzz::require(open.contains(link), "only open links are written to");
    while (!bytes.empty()) fuzz::require(take_frame(bytes).has_value(), "frames are whole");
  }

  void cut(LinkId link) override { open.erase(link); }

  std::set<LinkId> open;
  LinkId last = 0;
};

struct OneMember final : Member {
  [[nodiscard]] const rw::GroupIdentity& group() const override { return identity; }
  [[nodiscard]] int rank() const override { return 1; }
  [[nodiscard]] std::uint64_t collectives_issued() const override { return 1; }
  void fail(const rw::Failure& cause) override {
    fuzz::require(cause.status != RW_OK, "a failure is not a success");
  }

  rw::GroupIdentity identity{0, "world", processes, {}};
};

class Process {
 public:
  explicit Process(bool knows_all) {
    node_.overlay.introduce_next({"", 0, 2});
    if (!knows_all) return;
    // It asks process 2 and then process 3, on the links that it calls them on.
    greet(1, 2);
    node_.overlay.received(1, framed(Cards{{{"", 0, 2}, {"", 0, 3}}}));
    greet(2, 3);
    node_.overlay.received(2, framed(Cards{{{"", 0, 3}, {"", 0, 4}, {"", 0, 0}}}));
    fuzz::require(node_.overlay.is_open(), "the job opens");
    node_.roster.enrol(member_);
  }

  void step(std::uint8_t choice, const std::string& bytes) {
    if (wires_.open.empty() || choice % 8 == 0) admitted_.insert(admit(wires_.call({})));
    const LinkId link = *std::next(wires_.open.begin(), (choice / 8) % std::ssize(wires_.open));
    if (admitted_.insert(link).second) admit(link);
    const auto length = static_cast<std::uint32_t>(bytes.size());
    const std::string prefix(reinterpret_cast<const char*>(&length), sizeof length);
    const int sender = choice / 8 % processes;
    switch (choice % 8) {
      case 1:
        return hear(link, bytes);
      case 2:
        return hear(link, prefix + bytes);
      case 3:
        return hear(link, framed(Routed{sender, 1, bytes}));
      case 4:
        return hear(link, framed(Flooded{sender, ++floods_, bytes}));
      case 5:
        wires_.cut(link);
        node_.overlay.ended(link, static_cast<Ending>(length % 3), "");
        return settle();
      case 6:
        node_.overlay.set_time(now_ += length * 100ms);
        node_.tick();
        return settle();
      case 7:
        return vote();
      default:
        return hear(wires_.last, framed(Hello{sender}));
    }
  }

 private:
  LinkId admit(LinkId link) {
    node_.overlay.admitted(link);
    return link;
  }

  void greet(LinkId link, int process) {
    admitted_.insert(admit(link));
    node_.overlay.received(link, framed(Hello{process}));
  }

  void hear(LinkId link, const std::string& bytes) {
    node_.overlay.received(link, bytes);
    settle();
  }

  void vote() {
    if (!node_.roster.has(*member_)) return;
    Agreement& agreement = node_.agreement_of(*member_);
    if (!agreement.is_voting()) agreement.vote(true, now_ + 1s, now_);
    settle();
    for (const Decision& decision : agreement.decisions()) {
      fuzz::require(decision.survivors.empty() || std::ranges::count(decision.survivors, 1) == 1,
                    "a member goes on only in a group that has it");
      for (const int rank : decision.survivors) {
        fuzz::require(rank >= 0 && rank < processes, "survivors are members");
      }
    }
  }

  void settle() {
    node_.settle();
    for (const Roster::Sentence& sentence : node_.roster.take_sentences()) {
      const int closed = node_.roster.verdict_on(*member_)->closed_rank;
      fuzz::require(closed < processes, "whoever closed is a member");
      sentence.member->fail(node_.roster.annotated(*member_, sentence.failure));
    }
  }

  Clock::time_point now_{1h};
  CheckedWires wires_;
  Node node_{{1, processes, 1, processes, {}, 2s, 2s}, {"", 0, 1}, wires_, now_};
  std::shared_ptr<Member> member_ = std::make_shared<OneMember>();
  std::set<LinkId> admitted_;
  std::uint64_t floods_ = 0;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string_view rest = fuzz::as_text(data, size);
  Process process(size % 4 != 0);
  while (rest.size() >= 2) {
    const std::string bytes(rest.substr(2, static_cast<std::uint8_t>(rest[1])));
    process.step(static_cast<std::uint8_t>(rest[0]), bytes);
    rest.remove_prefix(2 + bytes.size());
  }
  return 0;
}
