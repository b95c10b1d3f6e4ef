#include "replay/torch/dump.hpp"

#include <algorithm>
#include <map>

#include "launch/layout.hpp"
#include "replay/torch/calls.hpp"
#include "replay/torch/frames.hpp"

namespace rw::replay::torch {
namespace {

using Kind = Value::Kind;

constexpr std::int64_t known_major_version = 2;
constexpr std::size_t most_groups = 4096;
constexpr std::int64_t longest_timeout_ms = std::int64_t{1} << 40;

bool is_pickle(std::string_view bytes) { return bytes.starts_with('\x80'); }

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
}

void check_version(const Value& root) {
  const std::string_view version = root["version"].text();
  const auto major = parse_integer(version.substr(0, version.find('.')));
  const bool has_contents = root["pg_config"].is_container() || root["entries"].is_container();
  if (!major || !has_contents) reject("is not a dump of PyTorch's flight recorder");
  if (*major == known_major_version) return;
  reject("is of version {} of the flight recorder's format, which is {} than the {}.x that is read",
         version.substr(0, 16), *major > known_major_version ? "newer" : "older",
         known_major_version);
}

std::uint64_t count_in(const Value& entry, std::string_view key) {
  const Value value = entry[key];
  if (value.kind != Kind::integer || value.number < 0) {
    reject("is corrupt: an entry has no valid \"{}\"", key);
  }
  return static_cast<std::uint64_t>(value.number);
}

// PyTorch writes them as a text such as "[0, 2]".
std::vector<std::int32_t> parse_ranks(std::string_view text) {
  std::vector<std::int32_t> ranks;
  constexpr std::string_view punctuation = "[], ";
  if (text.size() > 8 * std::size_t{most_ranks}) reject("has a group of too many ranks");
  for (std::size_t at = text.find_first_not_of(punctuation); at != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(punctuation, at);
    const auto rank = parse_integer(text.substr(at, end - at));
    if (!rank || *rank < 0 || *rank >= most_ranks) {
      reject("is corrupt: a group's ranks are not numbers below {}", most_ranks);
    }
    ranks.push_back(static_cast<std::int32_t>(*rank));
    at = text.find_first_not_of(punctuation, end);
  }
  std::vector<std::int32_t> sorted = ranks;
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) {
    reject("is corrupt: a group has a rank twice");
  }
  return ranks;
}

class DumpReader {
 public:
  Dump read(const Value& root) {
    check_version(root);
    read_config(root["pg_config"]);
    const Value entries = root["entries"];
    if (entries.kind != Kind::list && entries.kind != Kind::nothing) {
      reject("is corrupt: its entries are not a list");
    }
    for (const Value& entry : entries.items()) add(entry);
    check_status(root["pg_status"]);
    drop_unusable();
    find_job_size();
    return std::move(dump_);
  }

 private:
  // What is needed of a group while its entries are read.
  struct Progress {
    std::vector<std::size_t> open;  // the entries that a batch's end would belong to
    std::uint64_t transfer_number = 0;
    std::uint64_t operation = 0;
    bool took_number = false;  // the open transfers moved the collectives' number on
    bool is_replaced = false;
  };

  void read_config(const Value& config) {
    const std::span<const Value> pairs = config.items();
    if (pairs.size() > 2 * most_groups) reject_groups();
    std::size_t members = 0;
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
      const std::string_view text = pairs[i + 1]["ranks"].text();
      const auto& ranks = members_[lasting_name(pairs[i].text())] = parse_ranks(text);
      members += std::max(ranks.size(), text.size() / 8);
      if (members > most_members) reject_groups();
      if (pairs[i + 1]["desc"].text() == "default_pg")
        dump_.job_size = static_cast<int>(ranks.size());
      for (const int rank : ranks) dump_.least_job_size = std::max(dump_.least_job_size, rank + 1);
    }
  }

  [[noreturn]] static void reject_groups() {
    reject("has more than {} groups or {} members of groups, which is the limit", most_groups,
           most_members);
  }

  std::uint32_t group_of(const Value& entry, std::string_view backend) {
    const auto [known, is_new] =
        by_local_id_.try_emplace(count_in(entry, "pg_id"), dump_.groups.size());
    if (!is_new) return known->second;
    const std::span<const Value> names = entry["process_group"].items();
    if (names.size() != 2) reject("is corrupt: an entry has no valid \"process_group\"");
    if (dump_.groups.size() == most_groups) reject_groups();
    ProcessGroup group{
        lasting_name(names[0].text()), lasting_name(names[1].text()), lasting_name(backend), {}};
    if (!group.name.empty()) group.ranks = members_[group.name];
    // After destroy_process_group the names start again.
    const auto [earlier, is_first] =
        by_name_.try_emplace({group.backend, group.name}, known->second);
    if (!is_first) {
      group.predecessors = dump_.groups[earlier->second].predecessors + 1;
      progress_[std::exchange(earlier->second, known->second)].is_replaced = true;
    }
    members_in_use_ += group.ranks.size();
    if (members_in_use_ > most_members) reject_groups();
    dump_.groups.push_back(std::move(group));
    progress_.emplace_back();
    return known->second;
  }

  void note_place_in_time(const Value& entry) {
    if (count_in(entry, "record_id") != records_++) dump_.is_whole = false;
    if (entry["time_created_ns"].kind == Kind::integer) {
      dump_.last_ns = static_cast<std::int64_t>(count_in(entry, "time_created_ns"));
      if (records_ == 1) dump_.first_ns = dump_.last_ns;
    }
    dump_.thread = entry["thread_id"].text().substr(0, 32);
    if (const Value timeout = entry["timeout_ms"]; timeout.kind == Kind::integer) {
      const std::int64_t ms = std::clamp<std::int64_t>(timeout.number, 0, longest_timeout_ms);
      dump_.timeout_ns = std::max(dump_.timeout_ns, ms * 1'000'000);
    }
  }

  void add(const Value& source) {
    const std::string_view title = source["profiling_name"].text().substr(0, 1024);
    const std::size_t colon = title.find(':');
    if (colon == std::string_view::npos) {
      reject("is corrupt: an entry has no valid \"profiling_name\"");
    }
    const std::string_view operation = title.substr(colon + 1);
    note_place_in_time(source);
    Entry entry;
    entry.group = group_of(source, title.substr(0, colon));
    entry.number = count_in(source, "collective_seq_id");
    entry.batch = records_;
    entry.completed = source["state"].text() == "completed";
    const Value retired = source["retired"];
    entry.retired = retired.kind == Kind::boolean && retired.number != 0;
    entry.is_coalesced = ends_batch(operation, source);

    Progress& progress = progress_[entry.group];
    const std::uint64_t transfer_number = count_in(source, "p2p_seq_id");
    const std::uint64_t operation_number = count_in(source, "op_id");
    if (entry.is_coalesced && operation_number == progress.operation && close_batch(entry)) return;

    Call call = describe_call(operation, source);
    const Value frames = source["frames"];
    const Caller caller = frames_.read(frames);
    dump_.has_frames = dump_.has_frames || frames.is_container();
    call.site = caller.site;
    call.via = caller.via;
    entry.blocks = caller.blocks;
    progress.operation = operation_number;
    if (is_transfer(call.kind)) {
      add_transfer(entry, call, transfer_number);
    } else {
      add_collective(entry, call);
    }
  }

  void add_transfer(Entry& entry, const Call& call, std::uint64_t transfer_number) {
    Progress& progress = progress_[entry.group];
    ProcessGroup& group = dump_.groups[entry.group];
    const bool joins = !progress.open.empty() && transfer_number == progress.transfer_number &&
                       is_transfer(dump_.entries[progress.open.back()].call->kind);
    if (!joins) {
      progress.open.clear();
      progress.took_number =
          entry.number == group.collectives + 1 && (dump_.is_whole || group.collectives > 0);
    }
    progress.transfer_number = transfer_number;
    append(entry, call);
  }

  void add_collective(Entry& entry, const Call& call) {
    Progress& progress = progress_[entry.group];
    Entry* const last = progress.open.empty() ? nullptr : &dump_.entries[progress.open.back()];
    if (last != nullptr && last->number == entry.number && !is_transfer(last->call->kind)) {
      Call merged = *last->call;
      merged.count = std::min(merged.count + call.count, std::uint64_t{1} << 56);
      merged.lists.reset();
      last->call = dump_.calls.keep(merged);
      last->is_coalesced = true;
      return;
    }
    // With its parts lost, the end of a batch of transfers looks like a collective.
    const bool is_bare_end = entry.is_coalesced && !dump_.is_whole && !has_seen(entry.group);
    progress.open.clear();
    progress.took_number = false;
    if (is_bare_end || entry.number == 0) {
      raise_count(entry);
    } else {
      append(entry, call);
    }
  }

  [[nodiscard]] bool has_seen(std::uint32_t group) const {
    return dump_.groups[group].collectives > 0;
  }

  void raise_count(const Entry& entry) {
    std::uint64_t& collectives = dump_.groups[entry.group].collectives;
    collectives = std::max(collectives, entry.number);
  }

  void append(Entry& entry, const Call& call) {
    raise_count(entry);
    entry.call = dump_.calls.keep(call);
    progress_[entry.group].open.push_back(dump_.entries.size());
    dump_.entries.push_back(entry);
  }

  // Only the entry that ends a batch has its state.
  bool close_batch(const Entry& end) {
    Progress& progress = progress_[end.group];
    if (progress.open.empty()) return false;
    for (const std::size_t index : std::exchange(progress.open, {})) {
      Entry& part = dump_.entries[index];
      part.batch = end.batch;
      part.completed = end.completed;
      part.retired = end.retired;
      part.is_coalesced = true;
    }
    if (progress.took_number) dump_.groups[end.group].is_misnumbered = true;
    return true;
  }

  // A dump of the active entries only, or one after a reset, lacks calls that the counters show.
  void check_status(const Value& status) {
    const std::span<const Value> pairs = status.items();
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
      const Value last = pairs[i + 1]["last_enqueued_collective"];
      const std::int64_t issued = last.kind == Kind::integer
                                      ? last.number
                                      : parse_integer(last.text().substr(0, 20)).value_or(0);
      const auto local_id = parse_integer(pairs[i].text().substr(0, 20));
      if (issued <= 0 || !local_id) continue;
      if (!by_local_id_.contains(static_cast<std::uint64_t>(*local_id))) dump_.is_whole = false;
    }
  }

  void drop_unusable() {
    std::vector<Entry>& entries = dump_.entries;
    // The buffer may have wrapped in the middle of what was coalesced.
    if (!dump_.is_whole && !entries.empty() && entries.front().is_coalesced &&
        !is_transfer(entries.front().call->kind)) {
      entries.erase(entries.begin());
    }
    std::erase_if(entries, [&](const Entry& entry) { return progress_[entry.group].is_replaced; });
    std::vector<std::uint32_t> places;
    std::vector<ProcessGroup> kept;
    for (std::size_t i = 0; i < progress_.size(); ++i) {
      places.push_back(static_cast<std::uint32_t>(kept.size()));
      if (!progress_[i].is_replaced) kept.push_back(std::move(dump_.groups[i]));
    }
    for (Entry& entry : entries) entry.group = places[entry.group];
    dump_.groups = std::move(kept);
  }

  // Gloo files every group under the empty name, and lists the ranks of the first one only.
  void find_job_size() {
    const int unnamed = static_cast<int>(members_[""].size());
    const bool has_only_default = std::ranges::all_of(dump_.groups, &ProcessGroup::is_default);
    if (dump_.job_size == 0 && has_only_default && unnamed == dump_.least_job_size) {
      dump_.job_size = unnamed;
    }
  }

  Dump dump_;
  FrameReader frames_;
  std::uint64_t records_ = 0;
  std::size_t members_in_use_ = 0;
  std::vector<Progress> progress_;  // of each group
  std::map<std::string, std::vector<std::int32_t>> members_;
  std::map<std::uint64_t, std::uint32_t> by_local_id_;
  std::map<std::pair<std::string, std::string>, std::uint32_t> by_name_;
};

}  // namespace

bool may_be_dump(std::string_view start) {
  const std::size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return is_pickle(start) || is_utf16(start) ||
         (first != std::string_view::npos && start[first] == '{');
}

Dump read_dump(std::string_view bytes) {
  if (bytes.empty()) reject("is empty");
  if (is_utf16(bytes)) reject("is UTF-16; save it as UTF-8");
  if (!may_be_dump(bytes)) reject("is neither JSON nor a pickle");
  // Fresh pages for each of a thousand files would cost as much as parsing them.
  thread_local std::vector<std::byte> room(std::size_t{8} << 20);
  Document document(room);
  return DumpReader().read(is_pickle(bytes) ? parse_pickle(bytes, document)
                                            : parse_json(bytes, document));
}

}  // namespace rw::replay::torch
