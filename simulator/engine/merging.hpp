// One report for several runs or jobs.
#pragma once

#include "rankwise/report.hpp"

namespace rw::sim {

/// The note that a report has for each of `Options::allow`.
std::string waiver_note(const std::string& waiver, bool was_used);

/// A waiver that `more` used counts as used in `total`.
void add_used_waivers(rankwise::sim::Report& total, const rankwise::sim::Report& more);

/// Adds the warnings, waivers and limits of a clean run.
void add_clean_run(rankwise::sim::Report& total, const rankwise::sim::Report& run);

/// Equal for findings of one kind at the same lines.
std::string cause_of(const rankwise::Finding& finding);

}  // namespace rw::sim
