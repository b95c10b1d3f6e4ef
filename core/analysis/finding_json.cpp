#include "analysis/finding_json.hpp"

#include <nlohmann/json.hpp>

namespace rw {

using rankwise::Finding;

Json as_json(std::span<const Finding::Call> rows) {
  Json list = Json::array();
  for (const Finding::Call& row : rows) {
    Json& entry = list.emplace_back();
    entry["ranks"] = row.ranks;
    entry["op"] = row.op;
    if (!row.file.empty()) {
      entry["file"] = row.file;
      entry["line"] = row.line;
    }
    if (!row.detail.empty()) entry["detail"] = row.detail;
    if (!row.source.empty()) entry["source"] = row.source;
  }
  return list;
}

Json as_json(const Finding& finding) {
  Json entry;
  entry["kind"] = to_string(finding.kind);
  entry["severity"] = finding.severity == rankwise::Severity::error ? "error" : "warning";
  entry["message"] = finding.message;
  entry["help"] = finding.help;
  entry["ranks"] = finding.ranks;
  entry["calls"] = as_json(finding.calls);
  entry["agreed"] = as_json(finding.agreed);
  if (finding.origin) {
    entry["origin"]["rank"] = finding.origin->rank;
    entry["origin"]["file"] = finding.origin->file;
    entry["origin"]["line"] = finding.origin->line;
    if (!finding.origin->source.empty()) entry["origin"]["source"] = finding.origin->source;
  }
  entry["notes"] = finding.notes;
  return entry;
}

std::string render_json(const Json& value, int indent) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

std::string render_json(const Finding& finding) { return render_json(as_json(finding), -1); }

}  // namespace rw
