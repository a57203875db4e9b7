#include "common/base/time.h"
#include "daemon/change/commands/commands.h"
#include "daemon/change/pipeline/fetch_text.h"

namespace mlstack {

Status RefreshCatalog(Context& context, const v1::RefreshCatalogRequest& /*request*/, Job& job) {
  const std::string& url = context.config.remote_catalog().url();
  if (url.empty())
    return BadInput("no signed catalog is configured",
                    "set [remote_catalog] in mlstackd.toml (docs/catalog.md)");
  RETURN_IF_ERROR(context.remote_catalog->Refresh([&]() -> StatusOr<std::string> {
    auto text = FetchText(*context.workers, url, job);
    RETURN_IF_ERROR(job.CheckCancelled());
    return text;
  }));
  job.Step(StrCat("Using the signed catalog, sequence ",
                  context.remote_catalog->State(Now()).sequence()));
  return absl::OkStatus();
}

Status RefreshCatalogIfDue(Context& context, Job& job, bool always) {
  if (context.config.remote_catalog().url().empty()) return absl::OkStatus();
  // The state tells of a failure.
  if (always || context.remote_catalog->IsDue(Now()))
    RefreshCatalog(context, {}, job).IgnoreError();
  RETURN_IF_ERROR(job.CheckCancelled());
  if (const v1::CatalogState state = context.remote_catalog->State(Now()); state.has_problem()) {
    job.Notice(StrCat(state.problem(), "; using the ",
                      state.has_sequence() ? "last good copy" : "baseline"));
  }
  return absl::OkStatus();
}

}  // namespace mlstack
