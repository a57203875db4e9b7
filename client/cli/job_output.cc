#include "client/cli/job_output.h"

#include "client/cli/examine.h"
#include "client/explain/ranking.h"

namespace mlstack::cli {

void JobOutput::Take(const v1::JobEvent& event) {
  if (event.has_step()) lines_.clear();
  if (event.has_log()) lines_.push_back(event.log());
}

v1::Findings JobOutput::Explain(Daemon& daemon, const v1::JobResult& result) const {
  // A refusal has its own hint, and no output.
  if (!result.has_error() || Is(Reason::kCancelled, FromProto(result.error())) ||
      (lines_.empty() && result.checks().empty()))
    return {};
  // A worker has neither this user's variables nor its groups, so they say nothing of its failure.
  const auto examination = Examination::Run(daemon, {}, Examination::Scope::kNothing);
  if (!examination.ok()) return {};
  const v1::Rules& rules = (*examination)->rules();
  Notebook book(rules);
  Exam exam{.rules = rules, .book = book, .nodes = ReadKfdNodes(rules.sysroot())};
  exam.gpus = ListRuntimeGpus(rules, exam.nodes);
  ExamineDriver(exam);
  ExaminePlatform(exam);
  Matcher log(rules);
  for (const std::string& line : lines_) log.Feed(line + "\n");
  log.Feed(result.error().message() + "\n");
  log.Finish();
  return RankCauses(rules, log, book);
}

}  // namespace mlstack::cli
