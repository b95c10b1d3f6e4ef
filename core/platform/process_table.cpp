#include "platform/process_table.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <cstring>
#include <map>
#include <string_view>

#include "support/text.hpp"

namespace rw {
namespace {

pid_t take_number(std::string_view& fields) {
  const std::size_t end = std::min(fields.find(' '), fields.size());
  const auto number = parse_integer(fields.substr(0, end));
  fields.remove_prefix(std::min(end + 1, fields.size()));
  return static_cast<pid_t>(number.value_or(0));
}

std::optional<ProcessEntry> read_entry(const Descriptor& proc, const char* name) {
  if (!parse_integer(name)) return std::nullopt;
  const Descriptor folder(openat(proc.get(), name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const Descriptor file(openat(folder.get(), "stat", O_RDONLY | O_CLOEXEC));
  std::array<char, 256> bytes{};
  const ssize_t size = read(file.get(), bytes.data(), bytes.size());
  if (size <= 0) return std::nullopt;
  // It reads "pid (name) state parent group ...", and the name may hold anything.
  std::string_view fields(bytes.data(), static_cast<std::size_t>(size));
  ProcessEntry entry;
  entry.pid = take_number(fields);
  const std::size_t name_end = fields.rfind(')');
  if (name_end == std::string_view::npos || name_end + 4 > fields.size()) return std::nullopt;
  entry.has_ended = fields[name_end + 2] == 'Z';
  fields.remove_prefix(name_end + 4);
  entry.parent = take_number(fields);
  entry.group = take_number(fields);
  return entry;
}

}  // namespace

ProcessTable::ProcessTable() {
  std::array<char, 32> self{};
  if (readlink("/proc/self", self.data(), self.size() - 1) > 0 &&
      parse_integer(self.data()) == getpid()) {
    folder_ = Descriptor(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  }
}

std::optional<ProcessEntry> ProcessTable::next() {
  for (;;) {
    if (position_ == filled_) {
      const ssize_t size = getdents64(folder_.get(), names_.data(), names_.size());
      if (size <= 0) return std::nullopt;
      position_ = 0;
      filled_ = static_cast<std::size_t>(size);
    }
    const char* record = &names_[position_];
    decltype(dirent64::d_reclen) length = 0;
    std::memcpy(&length, record + offsetof(dirent64, d_reclen), sizeof length);
    position_ += length;
    if (const auto entry = read_entry(folder_, record + offsetof(dirent64, d_name))) return entry;
  }
}

pid_t parent_of(pid_t pid) {
  const Descriptor proc(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return read_entry(proc, std::to_string(pid).c_str()).value_or(ProcessEntry()).parent;
}

std::vector<ProcessEntry> descendants_of(pid_t ancestor) {
  std::multimap<pid_t, ProcessEntry> by_parent;
  ProcessTable table;
  while (const auto entry = table.next()) by_parent.emplace(entry->parent, *entry);
  std::vector<ProcessEntry> found;
  for (std::size_t visited = 0; visited <= found.size(); ++visited) {
    const pid_t parent = visited == 0 ? ancestor : found[visited - 1].pid;
    while (const auto child = by_parent.extract(parent)) found.push_back(child.mapped());
  }
  return found;
}

}  // namespace rw
