#include <fcntl.h>
#include <sys/file.h>

#include <set>

#include "common/base/files.h"
#include "common/base/time.h"
#include "daemon/base/tree.h"
#include "daemon/change/commands/commands.h"
#include "daemon/store/gc/programs.h"
#include "daemon/store/gc/retention.h"

namespace mlstack {
namespace {

class Collector {
 public:
  Collector(Context& context, const v1::CollectRequest& request, Job& job)
      : context_(context),
        job_(job),
        dry_run_(request.dry_run()),
        rule_(context.config.gc()),
        meter_(!dry_run_),
        report_(*job.result().mutable_collection()),
        in_use_(PathsInUse(JoinPath(context.config.state_dir(), "stacks"))) {
    if (request.has_keep()) rule_.set_keep(request.keep());
    if (request.has_keep_days()) rule_.set_keep_days(request.keep_days());
  }

  // The generations of other stacks than `only`, if that is given, all stay.
  Status CollectStack(const std::string& stack, const std::string& only) {
    const StatusOr<v1::Generation> active = context_.stacks->Active(stack);
    const std::vector<uint32_t> ids = context_.stacks->Ids(stack);
    if (active.ok() && active->id() != 0 && !Contains(ids, active->id()))
      unreadable_ = active->path();
    if (!active.ok())
      unreadable_ = context_.stacks->PathOf(stack, context_.stacks->ActiveId(stack));
    for (size_t i = 0; i < ids.size(); ++i) {
      RETURN_IF_ERROR(job_.CheckCancelled());
      const auto generation = context_.stacks->Get(stack, ids[i]);
      bool removed = false;
      if (only.empty() || only == stack) {
        v1::CollectedGeneration& row = *report_.add_generations();
        row.set_stack(stack);
        row.set_id(ids[i]);
        row.set_reason(WhyKeptUnread(active, generation.status()));
        if (row.reason().empty())
          row.set_reason(WhyKept(rule_, *generation, *active, ids.size() - 1 - i, Now()));
        if (row.reason().empty()) RETURN_IF_ERROR(RemoveUnlessUsed(row));
        removed = row.removed();
      }
      if (!generation.ok()) unreadable_ = context_.stacks->PathOf(stack, ids[i]);
      if (removed || !generation.ok()) continue;
      for (const v1::Package& package : generation->packages()) needed_.insert(package.store_key());
    }
    return absl::OkStatus();
  }

  Status CollectFiles() {
    if (!unreadable_.empty()) {
      job_.Notice(StrCat("no stored package is removed, since it is not known which of them ",
                         unreadable_, " needs; delete that folder if nothing uses it"));
    }
    for (const std::string& key : unreadable_.empty() ? context_.store->Keys() : Strings()) {
      RETURN_IF_ERROR(job_.CheckCancelled());
      if (needed_.contains(key)) continue;
      AddFiles(Printable(key.substr(0, key.rfind('-'))), Measure(context_.store->PathOf(key)));
      if (!dry_run_) RETURN_IF_ERROR(context_.store->Remove(key, context_.TemporaryDir()));
    }
    uint64_t partial = 0;
    for (const std::string& name : ListDir(context_.DownloadsDir())) {
      const std::string path = JoinPath(context_.DownloadsDir(), name);
      partial += Measure(path);
      if (!dry_run_) RETURN_IF_ERROR(RemoveTree(path));
    }
    if (partial > 0) AddFiles("partial downloads", partial);
    if (!dry_run_) context_.store->TidyNotes();
    return absl::OkStatus();
  }

 private:
  // "" if all that the decision needs could be read.
  static std::string WhyKeptUnread(const StatusOr<v1::Generation>& active, const Status& own) {
    if (Is(Reason::kNewerFormat, own)) return "a newer mlstack made it";
    if (!own.ok()) return "it cannot be read";
    if (!active.ok() || active->id() == 0) return "the stack's active generation cannot be read";
    return "";
  }

  uint64_t Measure(const std::string& path) {
    const uint64_t bytes = meter_.Add(path);
    report_.set_freed_bytes(report_.freed_bytes() + bytes);
    return bytes;
  }

  void AddFiles(const std::string& name, uint64_t bytes) {
    v1::CollectedFiles& files = *report_.add_files();
    files.set_name(name);
    files.set_freed_bytes(bytes);
  }

  Status RemoveUnlessUsed(v1::CollectedGeneration& row) {
    const std::string path = context_.stacks->PathOf(row.stack(), row.id());
    if (const auto lease = context_.leases->Unreadable()) {
      row.set_reason(StrCat("the lease ", *lease, " cannot be read, and may be for it"));
      return absl::OkStatus();
    }
    if (std::ranges::any_of(in_use_,
                            [&](const std::string& each) { return IsWithin(each, path); })) {
      row.set_reason("a program is running in it");
      return absl::OkStatus();
    }
    // Its Python also holds a shared lock, which shows from other containers and hosts.
    ASSIGN_OR_RETURN(const UniqueFd folder, Open(path, O_RDONLY | O_DIRECTORY));
    if (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
      row.set_reason(errno == EWOULDBLOCK ? "a program is running in it"
                                          : "this filesystem cannot tell if it is in use");
      return absl::OkStatus();
    }
    Status status;
    const auto holders = context_.leases->UnlessHeld(row.stack(), row.id(), [&] {
      row.set_freed_bytes(Measure(path));
      if (!dry_run_)
        status = context_.stacks->Remove(row.stack(), row.id(), context_.TemporaryDir());
    });
    row.set_removed(holders.empty() && status.ok());
    row.set_reason(holders.empty() ? "nothing keeps it"
                                   : StrCat("a venv of uid ", Commas(holders), " uses it"));
    return status;
  }

  Context& context_;
  Job& job_;
  const bool dry_run_;
  GcConfig rule_;
  SpaceMeter meter_;
  v1::Collection& report_;
  const std::set<std::string> in_use_;
  std::set<std::string> needed_;
  // A generation whose packages are not known, or "".
  std::string unreadable_;
};

}  // namespace

Status Collect(Context& context, const v1::CollectRequest& request, Job& job) {
  job.Phase("collect");
  const std::string only = request.stack().empty() ? "" : job.Summary().stack();
  if (!only.empty()) RETURN_IF_ERROR(context.stacks->CheckKnown(only));
  Collector collector(context, request, job);
  for (const std::string& stack : context.stacks->Folders())
    RETURN_IF_ERROR(collector.CollectStack(stack, only));
  RETURN_IF_ERROR(collector.CollectFiles());
  return context.stacks->ForgetRemoved();
}

}  // namespace mlstack
