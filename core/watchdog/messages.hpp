// What the watchdogs of a job send each other.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/digest.hpp"
#include "watchdog/standing.hpp"

namespace rw::watchdog {

/// Calls that meet in order: a group's collectives, or the transfers from one member to another.
struct Lane {
  std::uint64_t group = 0;
  std::int32_t sender = -1;  // both are negative for collectives
  std::int32_t receiver = -1;

  auto operator<=>(const Lane&) const = default;
};

struct Turn {
  Lane lane;
  std::uint64_t sequence = 0;

  bool operator==(const Turn&) const = default;
};

/// Why the processes are asked. With neither part, it is because a call is overdue.
struct Question {
  std::uint64_t failed_group = 0;  // it has failed because a member left
  std::optional<Turn> suspect{};   // its digests differ

  bool operator==(const Question&) const = default;
};

struct Ask {
  std::uint64_t round = 0;
  bool is_first = true;  // of its survey
  Question question{};
};

/// A statement, with its histories encoded.
struct Answer {
  std::uint64_t round = 0;
  std::vector<std::string> ranks{};
  std::vector<std::string> departed{};
  std::vector<std::uint64_t> overdue{};
  std::string free_thread{};
  bool is_mid_batch = false;
  std::vector<std::uint64_t> condemned{};
};

struct Verdict {
  /// One member ends each group, since its word goes to all the others.
  struct Ending {
    std::uint64_t group = 0;
    std::int32_t rank = 0;
  };

  bool is_absence = false;
  std::string text;
  std::string finding_kind;
  std::string finding_json;
  std::vector<Ending> endings;
};

struct Outcome {
  std::uint64_t failed_group = 0;
  std::optional<Verdict> verdict{};
  std::optional<Standing> standing{};
  bool was_warned = false;
};

struct Farewell {
  std::string history;
};

/// One turn's digest, for as many ranks as have gone into it.
struct Tally {
  Digest digest;
  std::int32_t ranks = 0;
};

/// `from` and `to` are ranks of the lane's group.
struct Tallies {
  Lane lane;
  std::int32_t from = 0;
  std::int32_t to = 0;
  std::uint64_t first = 0;
  std::vector<Tally> tallies{};
};

/// The turns before `end` have been compared.
struct Receipt {
  Lane lane;
  std::int32_t to = 0;
  std::uint64_t end = 0;
};

using Message = std::variant<Ask, Answer, Outcome, Farewell, Tallies, Receipt>;

std::string encode_message(const Message& message);

/// These throw a `Failure` for bytes that are no such thing.
Message decode_message(std::string_view bytes);
Statement decode_statement(const Answer& answer);

Answer encode_statement(const Statement& statement, std::uint64_t round);

}  // namespace rw::watchdog
