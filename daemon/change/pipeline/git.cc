#include "daemon/change/pipeline/git.h"

#include "daemon/base/resources.h"
#include "daemon/base/url.h"
#include "daemon/store/generations/venv.h"

namespace mlstack {
namespace {

StatusOr<Scratch> RunGit(Context& context, const v1::Python& python, const std::string& url,
                         const Strings& arguments, const Observer& observer) {
  ASSIGN_OR_RETURN(Scratch scratch, context.workers->NewScratch());
  Strings command = {python.path(), "-I", "-c", Resource("tasks/scripts/fetch_git.py")};
  command.insert(command.end(), arguments.begin(), arguments.end());
  ASSIGN_OR_RETURN(const WorkerExit exit,
                   context.workers->RunCommand({.what = "git",
                                                .scratch = scratch.path(),
                                                .readable = {PrefixOf(python)},
                                                .network = true,
                                                .environment = {{"MLSTACK_GIT_URL", url}},
                                                .deadline = std::chrono::hours(4)},
                                               command, observer));
  if (exit.status == 0) return scratch;
  return WithContext(
      WorkerFailure(
          "git", exit,
          "install git if it is missing, and check the network and the URL, with any login in it",
          Reason::kTransient),
      StrCat("cannot read ", WithoutCredentials(url)));
}

}  // namespace

StatusOr<v1::Package> FindCommit(Context& context, Job& job, const v1::Python& python,
                                 const BuildRecipe& recipe) {
  constexpr size_t kMostReferences = 200'000;
  Strings references;
  Observer observer = job.Watch();
  observer.log = [&](const std::string& line) {
    if (references.size() < kMostReferences) references.push_back(line);
  };
  if (!IsCommit(recipe.build.ref()))
    RETURN_IF_ERROR(RunGit(context, python, recipe.build.git(), {"list"}, observer).status());
  return ChooseCommit(recipe, references);
}

StatusOr<Scratch> CheckOut(Context& context, Job& job, const v1::Python& python,
                           const BuildRecipe& recipe, const GitOrigin& origin) {
  // The catalog's login is for its own repository, and a lock may name another.
  const std::string& own = recipe.build.git();
  return RunGit(context, python,
                WithoutCredentials(own) == origin.repository ? own : origin.repository,
                {"fetch", origin.commit}, job.Watch());
}

}  // namespace mlstack
