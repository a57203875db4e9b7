#include "daemon/change/pipeline/git.h"

#include "daemon/base/git_url.h"
#include "daemon/base/resources.h"
#include "daemon/base/url.h"
#include "daemon/store/generations/venv.h"

namespace mlstack::change {
namespace {

StatusOr<jobs::Scratch> RunGit(jobs::Workers& workers, const v1::Python& python,
                               const std::string& url, const Strings& arguments,
                               const jobs::Observer& observer) {
  ASSIGN_OR_RETURN(jobs::Scratch scratch, workers.NewScratch());
  Strings command = {python.path(), "-I", "-c", base::Resource("tasks/scripts/fetch_git.py")};
  command.insert(command.end(), arguments.begin(), arguments.end());
  ASSIGN_OR_RETURN(const jobs::WorkerExit exit,
                   workers.RunCommand({.what = "git",
                                       .scratch = scratch.path(),
                                       .readable = {store::PrefixOf(python)},
                                       .network = true,
                                       .environment = {{"MLSTACK_GIT_URL", url}},
                                       .deadline = std::chrono::hours(4)},
                                      command, observer));
  if (exit.status == 0) return scratch;
  return WithContext(
      jobs::WorkerFailure(
          "git", exit,
          "install git if it is missing, and check the network and the URL, with any login in it",
          Reason::kTransient),
      StrCat("cannot read ", base::WithoutCredentials(url)));
}

}  // namespace

StatusOr<v1::Package> FindCommit(jobs::Workers& workers, jobs::Job& job, const v1::Python& python,
                                 const plan::SourceBuild& source) {
  constexpr size_t kMostReferences = 200'000;
  Strings references;
  jobs::Observer observer = job.Watch();
  observer.log = [&](const std::string& line) {
    if (references.size() < kMostReferences) references.push_back(line);
  };
  if (!base::IsCommit(source.build.ref()))
    RETURN_IF_ERROR(RunGit(workers, python, source.build.git(), {"list"}, observer).status());
  return plan::ChooseCommit(source, references);
}

StatusOr<jobs::Scratch> CheckOut(jobs::Workers& workers, jobs::Job& job, const v1::Python& python,
                                 const plan::SourceBuild& source, const base::GitOrigin& origin) {
  // The catalog's login is for its own repository, and a lock may name another.
  const std::string& own = source.build.git();
  return RunGit(workers, python,
                base::WithoutCredentials(own) == origin.repository ? own : origin.repository,
                {"fetch", origin.commit}, job.Watch());
}

}  // namespace mlstack::change
