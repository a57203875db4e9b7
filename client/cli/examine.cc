#include "client/cli/examine.h"

#include "common/rocm/launch.h"

namespace mlstack::cli {

namespace {

// The examination reads that user's start-up files and caches, and not root's.
void MoveHome(const Account& user, Variables& variables) {
  const auto home = OwnerOf(variables["HOME"]).user;
  if (home && home->uid == user.uid) return;
  std::erase_if(variables, [](const auto& each) {
    return each.first.starts_with("XDG_") || each.first == "ZDOTDIR";
  });
  variables["HOME"] = Exists(user.home) ? user.home : "";
  variables["USER"] = user.name;
  variables["SHELL"] = user.shell;
}

}  // namespace

StatusOr<std::string> Examination::ChoosePython(const Invocation& invocation) const {
  if (!invocation.python.empty()) return invocation.python;
  if (!invocation.stack.empty()) {
    if (rules_.has_active()) return rules_.active().path();
    return BadInput(StrCat("nothing is installed in stack ", invocation.stack),
                    "see `mlstack status`");
  }
  for (const std::string& usual :
       {exam_.Variable("VIRTUAL_ENV"), exam_.Variable("CONDA_PREFIX"), rules_.active().path()}) {
    if (!usual.empty()) return usual;
  }
  return "python3";
}

Status Examination::ReadEnvironment(const std::string& python, const Invocation& invocation) {
  auto env = ReadPythonEnv(python, exam_.variables);
  if (!env.ok()) {
    book_.Note("python", env.status().message());
    return invocation.python.empty() && invocation.stack.empty() ? absl::OkStatus() : env.status();
  }
  env_ = *std::move(env);
  exam_.env = &env_;
  return absl::OkStatus();
}

void Examination::AddStackSettings(Daemon& daemon, const Invocation& invocation) {
  // A stack's programs are started with its GPU settings.
  static const RE2 kGeneration(R"(.*/stacks/([^/]+)/generations/(\d+)/lib/[^/]+/site-packages)");
  bool over_active = false;
  for (const std::string& folder : env_.folders) {
    v1::GetLaunchRequest request;
    uint32_t id = 0;
    if (!RE2::FullMatch(folder, kGeneration, request.mutable_stack(), &id)) continue;
    request.set_generation(id);
    const auto launch = daemon.Ask(request);
    if (!launch.ok()) continue;
    exam_.over_a_stack = true;
    over_active = launch->path() == rules_.active().path();
    exam_.variables = Applied(exam_.variables, LaunchEnvironment(launch->path(), launch->gpus(),
                                                                 exam_.nodes, exam_.variables));
  }
  if (!invocation.python.empty() && !over_active) rules_.clear_active();
}

v1::Findings Examination::Findings() const {
  v1::Findings found = book_.result();
  for (v1::Finding& finding : *found.mutable_findings()) {
    const bool foreign =
        owner_ && std::ranges::any_of(finding.mends(), [&](const v1::FileFix& mend) {
          const auto user = OwnerOf(mend.path()).user;
          return !user || user->uid != owner_->uid;
        });
    if (foreign) finding.clear_mends();
  }
  return found;
}

StatusOr<std::unique_ptr<Examination>> Examination::Run(Daemon& daemon,
                                                        const Invocation& invocation, Scope scope) {
  auto result = std::make_unique<Examination>();
  v1::GetRulesRequest request;
  request.set_stack(invocation.stack);
  ASSIGN_OR_RETURN(result->rules_, daemon.Ask(request));
  if (scope == Scope::kNothing) return result;
  Exam& exam = result->exam_;
  exam.variables = CurrentVariables();
  exam.rocm_folders = invocation.rocm;
  exam.nodes = ReadKfdNodes(result->rules_.sysroot());
  exam.gpus = ListRuntimeGpus(result->rules_, exam.nodes);
  ASSIGN_OR_RETURN(const std::string python,
                   scope == Scope::kEnvironment ? result->ChoosePython(invocation) : "");
  if (::geteuid() == 0) {
    Strings places = python.empty() ? Strings() : SourcesOfCode(python, exam.variables);
    // Python's user site is in the home too.
    const std::string home = exam.Variable("HOME");
    places.insert(places.end(), {home, home.empty() ? "" : JoinPath(home, ".local/lib"),
                                 exam.Variable("VIRTUAL_ENV"), exam.Variable("CONDA_PREFIX")});
    result->owner_ = FirstOwner(places);
  }
  const std::optional<Account>& owner = result->owner_;
  if (owner) {
    MoveHome(*owner, exam.variables);
    result->book_.Note("examined as",
                       owner->name.empty() ? StrCat("user ", owner->uid) : owner->name);
  }
  if (!python.empty())
    RETURN_IF_ERROR(RunAs(owner, [&] { return result->ReadEnvironment(python, invocation); }));
  if (exam.env != nullptr) result->AddStackSettings(daemon, invocation);
  RETURN_IF_ERROR(RunAs(owner, [&] {
    Examine(exam);
    return absl::OkStatus();
  }));
  return result;
}

}  // namespace mlstack::cli
