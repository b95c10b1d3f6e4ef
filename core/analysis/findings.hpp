// Building findings, and rendering them as text. Real backends and the simulator share these.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/call.hpp"
#include "support/failure.hpp"

namespace rw {

Finding::Call row(int rank, std::string_view op, rw_site site, std::string detail = {});
Finding::Call row(int rank, const Call& call);

/// Merges rows that differ in their ranks only, keeping the order in which they first appear.
void fold(std::vector<Finding::Call>& rows);

/// An error with the usual help for its kind, and with `rows` folded.
Finding make_finding(FindingKind kind, std::string message, std::vector<Finding::Call> rows);

/// Folds the finding's rows and lists its ranks again, after rows were added.
void refold(Finding& finding);

/// Indented, aligned lines. Long lists are cut short.
std::string render_rows(std::span<const Finding::Call> rows);
std::string render_text(const Finding& finding);

/// The error that carries `finding` to a caller.
Failure as_failure(rw_status status, const Finding& finding);

template <class Archive>
void fields(Archive& archive, Finding::Call& call) {
  archive(call.ranks, call.op, call.file, call.line, call.detail);
}

template <class Archive>
void fields(Archive& archive, Finding::Origin& origin) {
  archive(origin.rank, origin.file, origin.line);
}

template <class Archive>
void fields(Archive& archive, Finding& finding) {
  archive(finding.kind, finding.severity, finding.message, finding.ranks, finding.calls,
          finding.agreed, finding.origin, finding.notes, finding.help);
}

}  // namespace rw
