#include "simulator/simulating.hpp"

#include "support/text.hpp"

namespace test {

using namespace rankwise;

std::string label_at(const std::string& file, int line) {
  if (file.empty()) return "?";
  const std::string text = rw::split(read_file(source(file)), '\n').at(line - 1);
  const std::size_t comment = text.rfind("  // ");
  return comment == std::string::npos ? "?" : text.substr(comment + 5);
}

std::string outline(const sim::Report& report) {
  if (report.findings.empty()) return std::string(to_string(report.verdict));
  std::string text;
  for (const Finding& finding : report.findings) {
    if (!text.empty()) text += "; ";
    if (finding.severity == Severity::warning) text += "warning ";
    text += to_string(finding.kind);
    for (const Finding::Call& call : finding.calls) {
      for (const int rank : call.ranks) {
        text += (rank == call.ranks.front() ? " " : ",") + std::to_string(rank);
      }
      text += "@" + label_at(call.file, call.line);
    }
    if (finding.origin) text += " from " + label_at(finding.origin->file, finding.origin->line);
  }
  return text;
}

sim::Report expect(const std::string& expected, const sim::Options& options,
                   const std::function<void(Communicator&)>& program, Site site) {
  sim::Report report = sim::run(options, program);
  INFO("expected at line ", site.line, report);
  CHECK(outline(report) == expected);
  return report;
}

Work pass_around(Communicator& comm, const ConstBuffer& sent, const Buffer& received) {
  Batch batch;
  batch.on(comm).send(sent, (comm.rank() + 1) % comm.size());
  batch.on(comm).recv(received, (comm.rank() + comm.size() - 1) % comm.size());
  return batch.submit();
}

}  // namespace test
