#include "daemon/change/pipeline/fetch_text.h"

namespace mlstack {

StatusOr<std::string> FetchText(Workers& workers, const std::string& url, Job& job) {
  worker::Task task;
  task.set_get(url);
  ASSIGN_OR_RETURN(const Scratch scratch, workers.NewScratch());
  std::string text;
  RETURN_IF_ERROR(workers.RunTask({.what = "the download",
                                   .scratch = scratch.path(),
                                   .network = true,
                                   .deadline = std::chrono::minutes(1)},
                                  task, job.Watch(),
                                  [&](const worker::Event& event) { text = event.body(); }));
  return text;
}

}  // namespace mlstack
