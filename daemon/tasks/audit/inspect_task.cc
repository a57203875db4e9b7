#include "daemon/tasks/audit/inspect_task.h"

#include "common/base/files.h"
#include "gpu/elf_file.h"
#include "gpu/kernels.h"

namespace mlstack::tasks {

Status RunInspect(const worker::InspectTask& task, const base::Emit& emit) {
  constexpr int kMostSkipped = 10;
  worker::Event event;
  worker::BuiltTargets& built = *event.mutable_built();
  for (const auto& [name, files] : task.by_package()) {
    const v1::Inspection inspection = InspectFiles(ToStrings(files.paths()));
    for (const v1::KernelFile& file : inspection.files()) {
      if (!file.has_problem() || built.skipped_size() == kMostSkipped) continue;
      built.add_skipped(StrCat("the kernels in ", BaseName(file.path()), " of ", name,
                               " cannot be read: ", file.problem()));
    }
    const Strings targets = TargetsOf(inspection, ToStrings(task.decisive())).value_or(Strings());
    (*built.mutable_by_package())[name].mutable_ids()->Assign(targets.begin(), targets.end());
    for (const std::string& path : files.list_needed() ? ToStrings(files.paths()) : Strings()) {
      for (const std::string& library : ReadElf(path).value_or(ElfFile()).needed)
        (*built.mutable_by_package())[name].add_needed(Printable(library));
    }
  }
  emit(event);
  return absl::OkStatus();
}

}  // namespace mlstack::tasks
