// Messages, each after its length in two bytes, for the watchdog of a process that is asking the
// others why its call is overdue. Whatever they say, it must go on to the end of its survey.
#include "fuzz.hpp"
#include "watchdog/model_job.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace std::chrono_literals;
  model::Job job(3, "nccl", 100ms);
  model::Process& asking = job.processes[0];
  asking.issue(0, model::call_of(RW_OP_ALL_REDUCE, 1));
  asking.issue(0, model::call_of(RW_OP_SEND, 2, 1));
  asking.block_on({1});
  const auto has_asked = [&] {
    return !job.letters.empty() && std::holds_alternative<rw::watchdog::Ask>(
                                       rw::watchdog::decode_message(job.letters.back().bytes));
  };
  while (!has_asked()) job.tick();

  std::string_view rest = fuzz::as_text(data, size);
  for (int from = 1; rest.size() >= 2; from = 3 - from) {
    const std::size_t length = std::uint8_t(rest[0]) | std::size_t{std::uint8_t(rest[1])} << 8;
    const std::string_view message = rest.substr(2, length);
    rest.remove_prefix(2 + message.size());
    try {
      asking.listener->receive(asking, from, message);
    } catch (const rw::Failure& failure) {
      fuzz::require(*failure.what() != '\0', "a message is refused with a reason");
    }
  }
  job.pass(300ms);
  return 0;
}
