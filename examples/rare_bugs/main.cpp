// Programs whose bug, with --bug, shows in only some schedules. Each header has its command.
#include <map>

#include "broadcast_as_barrier.hpp"
#include "crossed_groups.hpp"
#include "first_to_arrive.hpp"
#include "halo_exchange.hpp"
#include "out_of_chores.hpp"

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(rankwise::Communicator&, bool)> programs{
      {"broadcast_as_barrier", example::broadcast_as_barrier},
      {"crossed_groups", example::crossed_groups},
      {"first_to_arrive", example::first_to_arrive},
      {"halo_exchange", example::halo_exchange},
      {"out_of_chores", example::out_of_chores}};
  const auto program = programs.find(argc > 1 ? argv[1] : "");
  if (program == programs.end()) {
    std::fprintf(stderr, "usage: %s PROGRAM [--bug], where PROGRAM is one of\n", argv[0]);
    for (const auto& [name, function] : programs) std::fprintf(stderr, "  %s\n", name.c_str());
    return 2;
  }
  return example::run(argc - 1, argv + 1, [&](bool bug) {
    rankwise::Communicator comm = rankwise::open();
    program->second(comm, bug);
    std::printf("ok on %d ranks\n", comm.size());
  });
}
