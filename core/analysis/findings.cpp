#include "analysis/findings.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/finding_json.hpp"

namespace rw {
namespace {

const char* help_for(FindingKind kind) {
  switch (kind) {
    case FindingKind::deadlock:
      return "make every rank issue its calls in one order, across groups too, and put sends and "
             "recvs that depend on each other in one Batch";
    case FindingKind::missing_rank:
      return "every member must make each collective call; look for a branch on the rank, an early "
             "return, or a loop that is shorter on some ranks";
    case FindingKind::rank_failed:
      return "fix this failure first; ranks that wait for this one hang only because of it";
    case FindingKind::op_mismatch:
      return "every member must make the same collective calls in the same order; look for a call "
             "that some ranks skip after the last agreed one";
    case FindingKind::count_mismatch:
      return "size the buffers alike on every rank, or use all_gather_v or all_gather_ragged, "
             "which take unequal lengths";
    case FindingKind::dtype_mismatch:
      return "use one element type on every rank; with broadcast_new, receivers pass no buffer and "
             "learn the type and shape";
    case FindingKind::shape_mismatch:
      return "give the buffers one shape, or use all_gather_ragged, which keeps each item's own";
    case FindingKind::root_mismatch:
      return "every member must name the same root, as a rank of this group";
    case FindingKind::reduce_op_mismatch:
      return "use one reduction on every rank; if these are different calls, issue them in one "
             "order";
    case FindingKind::label_mismatch:
      return "these are different calls that happen to fit; issue them in one order on every rank";
    case FindingKind::group_mismatch:
      return "every rank of the parent calls subgroup with the same list, once for each group; or "
             "use split, where each rank gives only its own color";
    case FindingKind::device_mismatch:
      return "give each rank a device of its own, and allocate its buffers there, as "
             "Communicator::empty does";
    case FindingKind::unmatched_p2p:
      return "pair every send with one recv that names the sender and has the same tag";
    case FindingKind::never_waited:
      return "wait for the work, or for a later operation on the same stream, before the "
             "communicator is closed";
    case FindingKind::uninitialized_data:
      return "write every element before the call, for instance by filling the buffer with zeros";
    case FindingKind::read_before_wait:
      return "wait for the operation before using its output";
    case FindingKind::write_in_flight:
      return "wait for the operation before changing or freeing its buffers, or use a second "
             "buffer";
    case FindingKind::overlapping_buffers:
      return "give each output memory of its own, or use the operation's in-place form";
    case FindingKind::nondeterminism:
      return "let the calls depend on the program's input alone: look for the clock, an unseeded "
             "generator, an order by address, or a file that an earlier run left";
    case FindingKind::invalid_argument:
      break;
  }
  return "correct the argument; the call was refused and no buffer was touched";
}

void sort_unique(std::vector<int>& ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

std::string place(const std::string& file, int line) {
  return file.empty() ? "" : printable(describe({file.c_str(), static_cast<std::uint32_t>(line)}));
}

std::string quoted(const std::string& source) {
  return source.empty() ? "" : "      | " + printable(source) + '\n';
}

}  // namespace

Finding::Call row(int rank, std::string_view op, rw_site site, std::string detail) {
  return {{rank},
          std::string(op),
          std::string(or_empty(site.file)),
          static_cast<int>(site.line),
          std::move(detail)};
}

Finding::Call row(int rank, const Call& call) {
  return row(rank, call.name(), call.site, describe_arguments(call));
}

void fold(std::vector<Finding::Call>& rows) {
  std::map<std::tuple<std::string, std::string, int, std::string>, std::size_t> places;
  std::vector<Finding::Call> folded;
  for (Finding::Call& one : rows) {
    const auto [found, is_new] =
        places.try_emplace({one.op, one.file, one.line, one.detail}, folded.size());
    if (is_new) {
      folded.push_back(std::move(one));
    } else {
      std::vector<int>& ranks = folded[found->second].ranks;
      ranks.insert(ranks.end(), one.ranks.begin(), one.ranks.end());
    }
  }
  for (Finding::Call& one : folded) sort_unique(one.ranks);
  rows = std::move(folded);
}

void refold(Finding& finding) {
  fold(finding.calls);
  for (const Finding::Call& one : finding.calls) {
    finding.ranks.insert(finding.ranks.end(), one.ranks.begin(), one.ranks.end());
  }
  sort_unique(finding.ranks);
}

Finding make_finding(FindingKind kind, std::string message, std::vector<Finding::Call> rows) {
  Finding finding;
  finding.kind = kind;
  finding.message = std::move(message);
  finding.calls = std::move(rows);
  finding.help = help_for(kind);
  refold(finding);
  return finding;
}

std::string render_rows(std::span<const Finding::Call> rows) {
  constexpr std::size_t most = 12;
  std::vector<std::array<std::string, 4>> table;
  std::array<std::size_t, 4> widths{};
  for (const Finding::Call& one : rows.first(std::min(rows.size(), most))) {
    table.push_back({describe_ranks(one.ranks), place(one.file, one.line), printable(one.op),
                     printable(one.detail)});
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], table.back()[i].size());
    }
  }
  std::string text;
  for (std::size_t index = 0; index < table.size(); ++index) {
    const auto& cells = table[index];
    for (std::size_t i = 0; i < widths.size(); ++i) {
      if (widths[i] > 0) text += fmt::format("  {:<{}}", cells[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
    const bool next_shares_line = index + 1 < table.size() && table[index + 1][1] == cells[1];
    if (!next_shares_line) text += quoted(rows[index].source);
  }
  if (rows.size() > most) text += fmt::format("  ... and {} more\n", rows.size() - most);
  return text;
}

std::string render_text(const Finding& finding) {
  std::string text =
      fmt::format("{}[{}]: {}\n", finding.severity == Severity::error ? "error" : "warning",
                  to_string(finding.kind), printable(finding.message));
  text += render_rows(finding.calls);
  if (finding.origin) {
    text += fmt::format("note: rank {} allocated the memory at {}\n", finding.origin->rank,
                        finding.origin->file.empty()
                            ? "an unknown line"
                            : place(finding.origin->file, finding.origin->line));
    text += quoted(finding.origin->source);
  }
  for (const Finding::Call& call : finding.agreed) {
    const std::string where = place(call.file, call.line);
    text +=
        fmt::format("{} {} {}{}{}\n",
                    &call == finding.agreed.data() ? "note: all agreed on" : "      and then on  ",
                    printable(call.op), call.detail, where.empty() ? "" : " at ", where);
  }
  for (const std::string& note : finding.notes) text += "note: " + printable(note) + '\n';
  return text + "help: " + printable(finding.help) + '\n';
}

Failure as_failure(rw_status status, const Finding& finding) {
  std::string text = render_text(finding);
  text.pop_back();
  Failure failure(status, text);
  failure.finding_kind = to_string(finding.kind);
  failure.finding_json = render_json(finding);
  return failure;
}

}  // namespace rw
