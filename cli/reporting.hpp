// How `sim` and `replay` hand their report over.
#pragma once

#include <string>

#include "commands.hpp"
#include "rankwise/report.hpp"

namespace rw::cli {

/// Throws unless each file can be written and is neither `input` nor one of the others. A long run
/// should not end by losing its report, and this leaves an old one as it is.
void check_report_files(const ReportFiles& files, const std::string& input);

/// Prints the report on standard error, writes the files, and gives the exit status.
int publish(const rankwise::sim::Report& report, const ReportFiles& files);

}  // namespace rw::cli
