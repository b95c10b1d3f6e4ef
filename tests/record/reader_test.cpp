// Files and messages, sound and otherwise.
#include <sys/stat.h>

#include <fstream>
#include <random>

#include "record/recording.hpp"
#include "support/failure.hpp"

namespace test {
namespace {

namespace fs = std::filesystem;
using namespace rw::record;

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  History history(int rank = 0, std::uint64_t job = 1) {
    History made;
    made.job = job;
    made.job_size = 4;
    made.rank = rank;
    made.process = random_();
    made.started_ns = static_cast<std::int64_t>(job);
    made.host = "node";
    made.ending = {static_cast<Ending::Kind>(below(5)), below(32), 1000LL * below(1000)};
    for (std::uint64_t id = 0; id < 2; ++id) {
      Member& member = made.members.emplace_back();
      member.group = {id, id == 0 ? "world" : "reversed", 4, {}};
      if (id == 1) member.group.world_ranks = {3, 2, 1, 0};
      member.rank = id == 0 ? rank : 3 - rank;
      member.backend = "gloo";
      member.closed = below(2) == 0;
      member.traffic = {{1, 0, 0, 0, 0}};
    }
    for (int left = 1 + below(12); left > 0; --left) add_call(made);
    for (Member& member : made.members) {
      if (member.traffic[0].sends == 0) member.traffic.clear();
    }
    if (const Event& last = made.events.back(); last.state == Event::State::pending) {
      Wait& wait = made.waits.emplace_back();
      wait.batches = {last.batch, made.events[0].batch};
      wait.site = {"wait.py", 5};
    }
    return made;
  }

 private:
  int below(int end) { return static_cast<int>(random_() % static_cast<unsigned>(end)); }

  void add_call(History& history) {
    Event& event = history.events.emplace_back();
    event.index = history.events.size() - 1;
    event.state = static_cast<Event::State>(below(3));
    if (event.state == Event::State::failed) event.failure = 1 + below(RW_ERROR_BACKEND);
    event.member = below(2);
    event.thread = below(1 << 22);
    event.batch = random_();
    event.stream = random_();
    Member& member = history.members[event.member];
    rw::Call& call = event.call;
    call.kind = std::array{RW_OP_SEND, RW_OP_ALL_REDUCE, RW_OP_ALL_GATHER_V}[below(3)];
    call.type = {RW_FLOAT32, 4, nullptr};
    if (below(4) == 0) call.type = {RW_OPAQUE, 1 + random_() % 999, "Particle"};
    call.count = random_();
    call.site = {std::array{"train.py", "model/layers.py"}[below(2)], 1U + below(999)};
    call.user_name = below(2) == 0 ? "gather_object" : nullptr;
    call.via = below(2) == 0 ? "DDP" : nullptr;
    if (call.kind == RW_OP_SEND) {
      call.peer = 1;
      call.tag = below(RW_MAX_TAG);
      event.sequence = member.traffic[0].sends++;
      member.traffic[0].send_tags += tag_digest(call.tag);
      return;
    }
    event.sequence = member.collectives++;
    call.number = member.collectives;
    auto lists = std::make_shared<rw::CallLists>();
    for (int left = 1 + below(3); left > 0; --left) lists->shape.push_back(below(100));
    for (int left = below(20); left > 0; --left) lists->label.push_back('a');
    if (call.kind == RW_OP_ALL_GATHER_V) lists->output_counts = {1, 2, random_(), 4};
    call.lists = std::move(lists);
  }

  std::mt19937_64 random_;
};

std::string sample() { return read_file(source("tests/record/version-1.rwrec")); }

void write(const std::string& path, std::string_view bytes) { std::ofstream(path) << bytes; }

// Damage may take events away, or their names and lists, but makes up none.
bool invents_nothing(const History& damaged, const History& whole) {
  return std::ranges::all_of(damaged.events, [&](const Event& event) {
    const auto real = std::ranges::find(whole.events, event.index, &Event::index);
    return real != whole.events.end() && real->state == event.state &&
           real->sequence == event.sequence && real->call.count == event.call.count &&
           (event.abridged || real->call.label() == event.call.label()) &&
           damaged.members[event.member].group.id == whole.members[real->member].group.id;
  });
}

TEST_CASE("a history comes back unchanged from a file and from a message") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    INFO("seed ", seed);
    const History history = Generator(seed).history();
    const std::string message = encode_history(history);
    CHECK(encode_history(decode_history(message)) == message);
    const Reading reading = read_record(record_bytes(history));
    CHECK(reading.problem == "");
    CHECK(encode_history(reading.history.value()) == message);
  }
}

TEST_CASE("a message that is cut short or out of range is refused") {
  History history = Generator(1).history();
  const std::string message = encode_history(history);
  for (std::size_t size = 0; size < message.size(); size += 7) {
    CHECK_THROWS_AS(decode_history(message.substr(0, size)), rw::Failure);
  }
  history.events[0].call.peer = 4;
  CHECK_THROWS_AS(decode_history(encode_history(history)), rw::Failure);
  CHECK_THROWS_AS(record_bytes(history), rw::Failure);
}

// recorded_rank wrote it, with a ring of 16, and was killed. It must never be written again.
TEST_CASE("a record of format 1 opens") {
  const Reading reading = read_record(sample());
  CHECK(reading.problem == "");
  const History& history = reading.history.value();
  CHECK(history.job_size == 2);
  CHECK(history.host == "node0");
  CHECK(history.ending.kind == Ending::Kind::vanished);
  CHECK(history.members.at(0).collectives == 50);
  CHECK(history.members.at(0).backend == "absent");
  REQUIRE(history.events.size() == 16);
  CHECK(history.events[0].state == Event::State::pending);
  CHECK(describe_arguments(history.events[0].call) == "4 x float32 (1, 4), tag 3");
  CHECK(describe_arguments(history.events[15].call) == "2 x float32, avg, label \"loss\"");
  CHECK(rw::describe(history.events[15].call.site) == "train.cpp:48");
  CHECK(history.waits.at(0).batches == std::vector{history.events[0].batch});
}

TEST_CASE("any change to a byte is reported, or changes nothing that is read") {
  std::mt19937 random(1);
  for (std::string bytes : {sample(), record_bytes(Generator(3).history())}) {
    const History whole = read_record(bytes).history.value();
    int reported = 0;
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      if (bytes[at] == 0 && at > 256 && random() % 16 != 0) continue;  // most of a file is unused
      const char before = bytes[at];
      bytes[at] = static_cast<char>(before ^ (1 + random() % 255));
      const Reading reading = read_record(bytes);
      bytes[at] = before;
      INFO("byte ", at);
      if (reading.problem.empty()) {
        CHECK(encode_history(reading.history.value()) == encode_history(whole));
      } else {
        ++reported;
        CHECK((!reading.history ||
               (reading.history->damaged && invents_nothing(*reading.history, whole))));
      }
    }
    CHECK(reported > 200);
  }
}

TEST_CASE("a truncated file gives what it still has") {
  const std::string bytes = record_bytes(Generator(3).history());
  const History whole = read_record(bytes).history.value();
  std::size_t events = 0;
  for (std::size_t size = 8; size < bytes.size(); size += 13) {
    const Reading reading = read_record(bytes.substr(0, size));
    INFO(size, " bytes");
    CHECK(reading.problem.starts_with("is truncated"));
    CHECK(reading.history.has_value() == (size >= 256));
    if (!reading.history) continue;
    CHECK(invents_nothing(*reading.history, whole));
    CHECK(reading.history->events.size() >= events);
    events = reading.history->events.size();
  }
  CHECK(events == whole.events.size());
}

TEST_CASE("calls that turned to zeros, as a lost page does, are missed") {
  const std::string bytes = sample();
  const History whole = read_record(bytes).history.value();
  const std::size_t ring = 8 * (32 + 512 + 1024 + 2048);
  for (const std::size_t event : {1, 8, 15, 0}) {
    std::string holed = bytes;
    holed.replace(ring + 96 * (whole.events[event].index % 16), 96, 96, '\0');
    INFO("event ", event);
    CHECK(read_record(holed).problem == "is corrupt in its calls");
  }
}

TEST_CASE("a folder's bad files are named, and the rest is read") {
  const TempDir folder;
  std::vector<std::string> paths;
  for (int rank = 0; rank < 4; ++rank) {
    paths.push_back(write_record(folder.path(), Generator(rank).history(rank)));
  }
  CHECK(sound_ranks(folder.path()).size() == 4);

  fs::resize_file(paths[1], fs::file_size(paths[1]) - 8);
  std::string newer = read_file(paths[2]);
  newer[8] = 2;
  write(paths[2], newer);
  fs::remove(paths[3]);
  write(folder / "empty.rwrec", "");
  write(folder / "\x1b[2Jtext.rwrec", "some other program's file");
  write(folder / "huge.rwrec", sample());
  fs::resize_file(folder / "huge.rwrec", 2ULL << 30);
  write(folder / "notes.txt", "");
  mkfifo((folder / "pipe.rwrec").c_str(), 0600);

  const Folder read = read_folder(folder.path());
  const std::string problems = joined(read.problems);
  INFO(problems);
  for (const char* problem :
       {"rank-1.rwrec is truncated", "rank-2.rwrec is of format 2", "empty.rwrec is empty",
        "\\x1b[2Jtext.rwrec is not a Rankwise record", "huge.rwrec has 2147483648 bytes",
        "pipe.rwrec is not a regular file", "no usable record of ranks 2"}) {
    CHECK(contains(problems, problem));
  }
  CHECK(read.problems.size() == 7);
  CHECK(read.job.value().missing == std::vector{2, 3});
  CHECK_FALSE(read.job->ranks.at(0).damaged);
  CHECK(read.job->ranks.at(1).damaged);
  CHECK_THROWS_AS(read_folder(folder / "absent"), rw::Failure);
}

TEST_CASE("of two jobs the later is read, unless the other is asked for") {
  const TempDir folder;
  for (int rank = 0; rank < 4; ++rank) {
    for (const int job : {7, 9}) write_record(folder.path(), Generator(rank).history(rank, job));
  }
  const Folder read = read_folder(folder.path());
  CHECK(read.jobs == std::vector<std::uint64_t>{9, 7});
  CHECK(read.job.value().id == 9);
  CHECK(contains(joined(read.problems), "2 jobs"));
  CHECK(read_folder(folder.path(), 7).job.value().ranks.at(3).job == 7);
  CHECK_FALSE(read_folder(folder.path(), 8).job);
}

TEST_CASE("a record that contradicts the others is left out") {
  const TempDir folder;
  for (int rank = 0; rank < 4; ++rank) {
    History history = Generator(rank).history(rank);
    if (rank == 2) history.job_size = 5;
    write_record(folder.path(), history);
  }
  const Folder read = read_folder(folder.path());
  CHECK(read.job.value().missing == std::vector{2});
  CHECK(contains(joined(read.problems), "says that the job has 5 ranks"));
}

}  // namespace
}  // namespace test
