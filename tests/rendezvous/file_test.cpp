#include <sys/stat.h>
#include <sys/wait.h>

#include <fstream>

#include "rendezvous/joining.hpp"
#include "rendezvous/stores.hpp"

namespace test {
namespace {

namespace fs = std::filesystem;

void check_refused(const std::string& path, std::string_view reason) {
  check_join_fails(request_for(0, 2, "file://" + path), RW_ERROR_SETUP, reason);
}

TEST_CASE("the file is private, and the last to leave removes it") {
  const TempDir folder;
  const std::string path = folder / "store";
  auto first = rw::open_file_store(path, for_ever);
  auto second = rw::open_file_store(path, for_ever);
  CHECK(fs::status(path).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  first.reset();
  CHECK(fs::exists(path));
  second.reset();
  CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("somebody's file is refused and left as it is") {
  const TempDir folder;
  const std::string path = folder / "thesis";
  for (const std::string contents : {"", "rankwise", "a long text that is no store at all\n"}) {
    std::ofstream(path) << contents;
    check_refused(path, "is not a Rankwise store");
    CHECK(read_file(path) == contents);
  }
}

TEST_CASE("a path that can be no store is refused") {
  const TempDir folder;
  check_refused(folder.path(), "is a folder");
  check_refused(folder / "absent/store", "No such file or directory");
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  check_refused(folder / "pipe", "not a regular file");
  fs::create_symlink(folder / "target", folder / "link");
  check_refused(folder / "link", "not a regular file");
  CHECK_FALSE(fs::exists(folder / "target"));
}

TEST_CASE("a file that is damaged while in use is refused and kept") {
  const TempDir folder;
  const std::string path = folder / "store";
  auto store = rw::open_file_store(path, for_ever);
  store->set("key", "value");
  std::string damaged = read_file(path);
  SUBCASE("a changed byte") { damaged.back() = '!'; }
  SUBCASE("a cut") { damaged.pop_back(); }
  SUBCASE("added text") { damaged += "hello\n"; }
  std::ofstream(path) << damaged;
  check_refused(path, "is corrupt");
  store.reset();
  CHECK(read_file(path) == damaged);
}

TEST_CASE("a file that has taken the store's place is not removed") {
  const TempDir folder;
  auto store = rw::open_file_store(folder / "store", for_ever);
  std::ofstream(folder / "other") << "other";
  fs::rename(folder / "other", folder / "store");
  store.reset();
  CHECK(read_file(folder / "store") == "other");
}

TEST_CASE("a forked child that drops its copy of a store leaves the parent's intact") {
  const TempDir folder;
  const ReservedPort port;
  for (const std::string& url : {"file://" + folder / "store", port.url()}) {
    CAPTURE(url);
    rw::Membership member = rw::join_job(request_for(0, 1, url));
    const pid_t child = fork();
    if (child == 0) {
      member.store.reset();
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
    CHECK(member.store->add("n", 1) == 1);
    CHECK(fs::exists(folder / "store") == url.starts_with("file"));
  }
}

}  // namespace
}  // namespace test
