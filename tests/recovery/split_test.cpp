// A split in which one of the new groups cannot be opened.
#include <dlfcn.h>

#include <latch>

#include "rankwise/plugin.h"
#include "support/job.hpp"

namespace {

using namespace rankwise;

const rw_plugin* gloo = nullptr;

rw_error* open_all_but_color_0(const rw_group_info* info, rw_group** group) {
  if (!test::contains(info->name, "color 0")) return gloo->open(info, group);
  return rw_error_create(RW_ERROR_SETUP, "no descriptor is left");
}

const rw_plugin* choosy_plugin() {
  detail::check(rw_list_plugins([](void*, const rw_plugin_status*) {}, nullptr));
  void* library = dlopen(test::built("lib/rankwise/librankwise-gloo.so").c_str(), RTLD_NOW);
  gloo = reinterpret_cast<decltype(&rw_plugin_entry)>(dlsym(library, "rw_plugin_entry"))();
  static rw_plugin table = *gloo;
  table.open = open_all_but_color_0;
  table.init = [](const rw_services*) -> rw_error* { return nullptr; };  // listing has done it
  return &table;
}

}  // namespace

TEST_CASE("a split that fails for one color does not keep the others waiting") {
  test::Job job("", 4);
  job.config.plugin = choosy_plugin();
  std::latch all_have_failed(4);
  job.run([&](Communicator& comm) {
    const auto split = [&] { static_cast<void>(comm.split(comm.rank() / 2).get()); };
    if (comm.rank() < 2) {
      test::check_fails(Status::setup, "no descriptor is left", split);
    } else {
      test::check_fails(Status::peer_lost, "aborted the communicator", split);
    }
    all_have_failed.arrive_and_wait();
    comm = comm.shrink();
    CHECK(comm.size() == 4);
    test::check_usable(comm);
  });
}
