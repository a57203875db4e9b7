#include "daemon/change/pipeline/auditor.h"

#include "daemon/base/log.h"

namespace mlstack::change {

StatusOr<worker::AuditResult> Auditor::HashFiles(const v1::Generation& generation, bool find_strays,
                                                 jobs::Job& job) {
  job.Phase("audit", StrCat("Hashing the files of generation ", generation.id()));
  worker::Task task;
  *task.mutable_audit()->mutable_generation() = generation;
  task.mutable_audit()->set_store_dir(store_.folder());
  task.mutable_audit()->set_find_strays(find_strays);
  ASSIGN_OR_RETURN(const jobs::Scratch scratch, workers_.NewScratch());
  worker::AuditResult result;
  RETURN_IF_ERROR(workers_.RunTask({.what = "hashing the files",
                                    .scratch = scratch.path(),
                                    .readable = {generation.path(), store_.folder()},
                                    .deadline = std::chrono::hours(4)},
                                   task, job.Watch(),
                                   [&](const worker::Event& event) { result = event.audit(); }));
  return result;
}

Status Auditor::RefuseDamagedPackages(const v1::Generation& linked, jobs::Job& job) {
  const auto is_suspect = [&](const v1::Package& package) {
    return store_.WasWrittenInto(package.store_key());
  };
  if (std::ranges::none_of(linked.packages(), is_suspect)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const worker::AuditResult found, HashFiles(linked, false, job));
  for (const v1::Package& package : linked.packages()) {
    if (Contains(found.unfit(), package.name())) RETURN_IF_ERROR(Discard(package));
  }
  if (found.unfit().empty()) return absl::OkStatus();
  return Failure(Reason::kDamaged,
                 StrCat("something has written into the stored copy of ", Commas(found.unfit()),
                        ", so it was discarded"),
                 "run the command again, which fetches it afresh");
}

StatusOr<worker::AuditResult> Auditor::AuditFiles(const v1::Generation& generation,
                                                  bool find_strays, jobs::Job& job) {
  ASSIGN_OR_RETURN(worker::AuditResult result, HashFiles(generation, find_strays, job));
  *job.result().mutable_audit() = result.audit();
  if (result.audit().damaged_files() > 0) {
    base::LogIfFailed(stacks_.MarkDamaged(generation.stack(), generation.id()));
  } else if (find_strays && !job.beside()) {
    base::LogIfFailed(stacks_.MarkSound(generation));
  }
  return result;
}

Status Auditor::Discard(const v1::Package& package) const {
  return store_.Remove(package.store_key(), trash_);
}

}  // namespace mlstack::change
