// From what was typed to values. Each throws a `Failure` that names the option and what it takes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "commands.hpp"

namespace rw::cli {

[[noreturn]] void refuse(std::string_view option, std::string_view text, std::string_view expected);

std::uint64_t parse_number(std::string_view option, std::string_view text, std::uint64_t least);

/// Numbers of ranks or devices, such as "4,1,1". Empty if the option was not given.
std::vector<int> parse_counts(std::string_view option, const Typed& text);

/// 0 if -n was not given.
int parse_ranks(const JobArguments& job, int most_to_advise);

/// Whether PROGRAM is a .py file or a module.
bool is_python(const JobArguments& job);

/// The command that starts the program, with the interpreter if it is in Python.
std::vector<std::string> command_for(const JobArguments& job);

}  // namespace rw::cli
