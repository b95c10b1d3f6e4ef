#include "faults/spec.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "support/failure.hpp"
#include "support/text.hpp"

namespace rw::sim {
namespace {

constexpr std::array<std::string_view, 4> kind_names{"crash", "stall", "delay", "cut"};

[[noreturn]] void refuse(std::string_view text, const std::string& reason) {
  fail(RW_ERROR_INVALID_ARGUMENT, "cannot inject the fault \"{}\": {}", printable(text), reason);
}

std::int64_t parse_field(std::string_view text, const std::string& field, const char* what,
                         std::int64_t least) {
  if (field == "*") return Fault::each;
  const auto number = parse_integer(field);
  if (!number || *number < least) {
    refuse(text, fmt::format("{} is \"{}\"; give a number from {}, or * for each", what,
                             printable(field), least));
  }
  return *number;
}

void parse_setting(std::string_view text, const std::string& setting, Fault& fault) {
  if (setting == "midway" && fault.kind != Fault::Kind::delay) {
    fault.midway = true;
  } else if (setting.starts_with("to=") && fault.kind == Fault::Kind::cut) {
    fault.peer = parse_field(text, setting.substr(3), "the peer", 0);
  } else if (setting.starts_with("for=") && fault.kind == Fault::Kind::delay) {
    fault.length_text = setting.substr(4);
    const auto length = parse_duration(fault.length_text);
    if (!length) refuse(text, "give a positive time of up to a year, such as for=30s or for=15m");
    fault.length = *length;
  } else {
    constexpr std::array settings{"midway", "midway", "for=TIME", "to=RANK and midway"};
    const auto kind = static_cast<std::size_t>(fault.kind);
    refuse(text, fmt::format("a {} has no setting \"{}\"; it takes {}", kind_names[kind],
                             printable(setting), settings[kind]));
  }
}

std::string field_text(std::int64_t field) {
  return field == Fault::each ? "*" : std::to_string(field);
}

Fault parse_fault(std::string_view text) {
  const std::vector<std::string> parts = split(lower_case(text), ',');
  const std::string head = parts.empty() ? "" : parts.front();
  const std::size_t colon = head.find(':');
  const std::size_t at = head.find('@', colon);
  if (at == std::string::npos) refuse(text, "write KIND:RANK@OPERATION, such as crash:1@3");
  const auto* kind = std::ranges::find(kind_names, head.substr(0, colon));
  if (kind == kind_names.end()) refuse(text, "its kind is none of crash, stall, delay and cut");

  Fault fault;
  fault.kind = static_cast<Fault::Kind>(kind - kind_names.begin());
  fault.rank = parse_field(text, head.substr(colon + 1, at - colon - 1), "the rank", 0);
  fault.operation = parse_field(text, head.substr(at + 1), "the operation", 1);
  std::set<std::string> seen;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    parse_setting(text, parts[i], fault);
    if (!seen.insert(parts[i].substr(0, parts[i].find('='))).second) {
      refuse(text, "it has a setting twice; give each once");
    }
  }
  if (fault.kind == Fault::Kind::delay && fault.length_text.empty()) {
    refuse(text, "say how long it lasts, as in delay:1@3,for=30s");
  }
  if (fault.rank != Fault::each && fault.peer == fault.rank) {
    refuse(text, "a rank has no link to itself; name another one");
  }
  return fault;
}

}  // namespace

std::string Fault::text() const {
  std::string written = fmt::format("{}:{}@{}", kind_names[static_cast<std::size_t>(kind)],
                                    field_text(rank), field_text(operation));
  if (kind == Kind::delay) written += ",for=" + length_text;
  if (peer) written += ",to=" + field_text(*peer);
  return midway ? written + ",midway" : written;
}

std::string idle_cut_note(const Fault& cut) {
  return fmt::format("the fault {} was not injected, as no other process is at the link's far end",
                     cut.text());
}

std::vector<Fault> parse_faults(const std::vector<std::string>& texts, int ranks) {
  std::vector<Fault> faults;
  for (const std::string& text : texts) {
    const Fault fault = parse_fault(text);
    if (const std::int64_t rank = std::max(fault.rank, fault.peer.value_or(0)); rank >= ranks) {
      refuse(text, fmt::format("there is no rank {}; give one from 0 to {}", rank, ranks - 1));
    }
    if (fault.has_wildcard() && std::ranges::any_of(faults, &Fault::has_wildcard)) {
      refuse(text, "another fault has a * too; sweep one at a time");
    }
    faults.push_back(fault);
  }
  return faults;
}

}  // namespace rw::sim
