// Finds the stack for a project. The project's needs depend on the stack's Python, and the stack on
// those needs, so the search plans and chooses in turn until the choice stays.
#pragma once

#include <list>

#include "client/project/choose.h"
#include "client/project/planner.h"
#include "client/rpc/daemon.h"

namespace mlstack::project {

struct SearchOptions {
  // The stack, the channel and the targets that the user named.
  v1::GetProjectRulesRequest request;
  // The stack under the venv, which is preferred, and the series of its Python.
  std::string present_stack;
  std::string present_python;
  bool may_change_stacks = true;
  // No stack is made in the channel that serves a machine without an AMD GPU.
  bool avoids_pypi_torch = false;
};

struct Found {
  std::string stack;
  // The stack's generation, if it can stay as it is. Otherwise the install and its plan.
  std::optional<v1::Generation> generation;
  v1::InstallRequest install;
  v1::JobResult dry_run;
  // The project's plan over that stack.
  sync::Reply reply;
};

// Returns the components that the project's plan needs, and that the generation lacks.
Strings MissingComponents(const Found& found, const v1::ProjectFacts& facts);

class StackSearch {
 public:
  StackSearch(Daemon& daemon, Planner& planner, v1::ProjectRules rules, SearchOptions options,
              Wishes wishes, Daemon::OnEvent on_event);

  StatusOr<Found> Run();
  // Plans the project again over the generation that the install has made.
  StatusOr<sync::Reply> PlanOver(const v1::Generation& generation);
  // What the search has had to do without.
  const Strings& notices() const { return notices_; }

 private:
  // Returns nothing if the search has learned something, and must choose again.
  StatusOr<std::optional<Found>> Try(const Choice& choice);
  StatusOr<std::optional<Found>> PlanInstall(const Choice& choice, Found found);
  StatusOr<Choice> ChooseNext();
  Status LookUpNextChannel();
  std::vector<Candidate> Candidates() const;
  Status NoPython() const;
  v1::InstallRequest InstallFor(const Candidate& candidate, bool with_bounds) const;
  sync::PlanStep StepFor(const Candidate& candidate) const;
  StatusOr<sync::Reply> Plan(const sync::PlanStep& step);

  Daemon& daemon_;
  Planner& planner_;
  v1::ProjectRules rules_;
  SearchOptions options_;
  Wishes wishes_;
  Daemon::OnEvent on_event_;
  // The channels that have not been looked up yet, and the offers of the others.
  Strings unread_channels_;
  std::list<v1::StackOffer> channels_;
  // Stacks that cannot take the components that the project needs.
  std::vector<const v1::StackOffer*> unfit_;
  std::vector<Candidate> tried_;
  Candidate chosen_;
  Status first_failure_;
  Strings notices_;
};

}  // namespace mlstack::project
