#include "analysis/matching.hpp"

#include <algorithm>
#include <array>

#include "analysis/findings.hpp"

namespace rw {
namespace {

using Calls = std::span<const Call* const>;

struct Difference {
  FindingKind kind;
  const char* subject;
  std::string note{};
};

// Whether all calls that have an opinion are `alike`.
template <class Alike, class HasOpinion>
bool agree(Calls calls, Alike alike, HasOpinion has_opinion) {
  const Call* first = nullptr;
  for (const Call* call : calls) {
    if (call == nullptr || !has_opinion(*call)) continue;
    if (first == nullptr) {
      first = call;
    } else if (!alike(*first, *call)) {
      return false;
    }
  }
  return true;
}

template <class Alike>
bool agree(Calls calls, Alike alike) {
  return agree(calls, alike, [](const Call&) { return true; });
}

template <class Member>
bool agree_on(Calls calls, Member Call::*member) {
  return agree(calls, [&](const Call& a, const Call& b) { return a.*member == b.*member; });
}

bool same_operation(const Call& a, const Call& b) {
  return a.kind == b.kind && a.bookkeeping == b.bookkeeping &&
         (a.user_name == b.user_name || or_empty(a.user_name) == or_empty(b.user_name));
}

// The first pair of ranks in an uneven collective that disagree on what passes between them.
std::optional<std::string> uneven_conflict(const GroupIdentity& group, Calls calls,
                                           const Call& model) {
  const auto conflict = [&](std::size_t from, std::size_t to) -> std::optional<std::string> {
    if (calls[from] == nullptr || calls[to] == nullptr) return std::nullopt;
    const Call& sender = *calls[from];
    const Call& receiver = *calls[to];
    const auto sent = sender.input_counts().empty() ? sender.count : sender.input_counts()[to];
    const auto wanted =
        receiver.output_counts().empty() ? receiver.count : receiver.output_counts()[from];
    if (sent == wanted) return std::nullopt;
    return fmt::format("rank {} has {} for rank {}, which expects {}",
                       group.world_rank(static_cast<int>(from)), counted(sent, "element"),
                       group.world_rank(static_cast<int>(to)), wanted);
  };
  const auto root = static_cast<std::size_t>(model.peer);
  for (std::size_t rank = 0; rank < calls.size(); ++rank) {
    if (is_rooted(model.kind)) {
      if (auto note = gathers(model.kind) ? conflict(rank, root) : conflict(root, rank))
        return note;
      continue;
    }
    for (std::size_t to = 0; to < calls.size(); ++to) {
      if (auto note = conflict(rank, to)) return note;
    }
  }
  return std::nullopt;
}

// A squeezed buffer and an unsqueezed one have each element in the same place.
std::vector<std::int64_t> without_ones(const Call& call) {
  std::vector<std::int64_t> extents(call.shape().begin(), call.shape().end());
  std::erase(extents, 1);
  return extents;
}

// What a send and its recv share with collectives, after the count.
std::optional<Difference> content_difference(Calls calls) {
  if (!agree_on(calls, &Call::type)) return {{FindingKind::dtype_mismatch, "element type"}};
  const auto same_shape = [](const Call& a, const Call& b) {
    const auto ours = a.compared_shape();
    const auto theirs = b.compared_shape();
    return std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end()) ||
           (a.shape().size() != b.shape().size() && without_ones(a) == without_ones(b));
  };
  if (!agree(calls, same_shape, [](const Call& call) { return call.shape().size() > 1; })) {
    return {{FindingKind::shape_mismatch, "shape"}};
  }
  if (!agree_on(calls, &Call::reduce)) return {{FindingKind::reduce_op_mismatch, "reduction"}};
  const auto same_label = [](const Call& a, const Call& b) { return a.label() == b.label(); };
  if (!agree(calls, same_label, [](const Call& call) { return !call.label().empty(); })) {
    return {{FindingKind::label_mismatch, "label"}};
  }
  return std::nullopt;
}

std::optional<Difference> collective_difference(const GroupIdentity& group, Calls calls,
                                                const Call& model) {
  if (!agree(calls, same_operation)) return {{FindingKind::op_mismatch, nullptr}};
  const auto same_members = [](const Call& a, const Call& b) {
    return std::ranges::equal(a.members(), b.members());
  };
  if (!agree(calls, same_members)) return {{FindingKind::group_mismatch, "members"}};
  if (!agree_on(calls, &Call::peer)) return {{FindingKind::root_mismatch, "root"}};
  if (is_uneven(model.kind)) {
    if (auto note = uneven_conflict(group, calls, model)) {
      return {{FindingKind::count_mismatch, "lengths", std::move(*note)}};
    }
  } else if (!agree_on(calls, &Call::count)) {
    return {{FindingKind::count_mismatch, "length"}};
  }
  return content_difference(calls);
}

}  // namespace

std::string describe_collective(const GroupIdentity& group, const Call& call) {
  const std::string number = call.bookkeeping ? "" : fmt::format(" #{}", call.number);
  return fmt::format("{}{} in group \"{}\"", call.name(), number, group.name);
}

std::optional<Finding> compare_collective(const GroupIdentity& group, Calls calls,
                                          const AgreedHistory& history) {
  const auto first =
      std::find_if(calls.begin(), calls.end(), [](const Call* call) { return call != nullptr; });
  if (first == calls.end()) return std::nullopt;
  const Call& model = **first;
  auto difference = collective_difference(group, calls, model);
  if (!difference) return std::nullopt;

  std::vector<Finding::Call> rows;
  for (std::size_t rank = 0; rank < calls.size(); ++rank) {
    if (calls[rank] == nullptr) continue;
    rows.push_back(row(group.world_rank(static_cast<int>(rank)), *calls[rank]));
  }
  std::string message =
      difference->subject == nullptr
          ? fmt::format("ranks make different calls as collective #{} in group \"{}\"",
                        model.number, group.name)
          : fmt::format("ranks disagree on the {} of {}", difference->subject,
                        describe_collective(group, model));
  Finding finding = make_finding(difference->kind, std::move(message), std::move(rows));
  finding.agreed = history.calls(group);
  if (!difference->note.empty()) finding.notes.push_back(std::move(difference->note));
  return finding;
}

std::optional<Finding> compare_transfer(const GroupIdentity& group, const Call& send,
                                        const Call& recv) {
  const std::array calls{&send, &recv};
  std::optional<Difference> difference = Difference{FindingKind::count_mismatch, "length"};
  if (send.count == recv.count) difference = content_difference(calls);
  if (!difference && send.tag != recv.tag) difference = {FindingKind::label_mismatch, "tag"};
  if (!difference) return std::nullopt;

  const int sender = group.world_rank(recv.peer);
  const int receiver = group.world_rank(send.peer);
  Finding finding = make_finding(
      difference->kind,
      fmt::format("a send from rank {} and its recv on rank {} disagree on the {}, in group \"{}\"",
                  sender, receiver, difference->subject, group.name),
      {row(sender, send), row(receiver, recv)});
  if (send.tag != recv.tag) {
    finding.notes.emplace_back("NCCL ignores tags: sends meet recvs in the order they were issued");
    finding.help = "issue the recvs from a peer in the order of its sends";
  } else if (difference->kind == FindingKind::count_mismatch) {
    finding.help = "make the recv as long as the send; if the length varies, send it first";
  }
  return finding;
}

}  // namespace rw
