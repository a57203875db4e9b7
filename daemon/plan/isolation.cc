#include "daemon/plan/isolation.h"

#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <deque>
#include <set>

#include "common/python/requirement.h"
#include "daemon/base/logins.h"
#include "daemon/plan/components.h"
#include "daemon/plan/known_bad.h"
#include "daemon/plan/release.h"
#include "daemon/plan/release_set.h"

namespace mlstack::plan {
namespace {

using worker::Edge;

// Returns the whole words of uv's message, so that "torchvision" is not taken for "torch".
std::set<std::string> NamesIn(const std::string& message) {
  static const RE2 kName(R"((\w+(?:[.-]+\w+)*))");
  std::set<std::string> names;
  re2::StringPiece rest(message);
  for (std::string word; RE2::FindAndConsume(&rest, kName, &word);) names.insert(NormalName(word));
  return names;
}

class Judge {
 public:
  Judge(const Catalog& catalog, const v1::Recipe& recipe, const worker::ResolveTask& task,
        const worker::Resolution& resolution)
      : catalog_(catalog),
        packages_(catalog.packages()),
        recipe_(recipe),
        task_(task),
        resolution_(resolution),
        named_(NamesIn(resolution.failure())) {
    for (const Edge& edge : resolution.edges()) {
      if (Counts(edge)) edges_.push_back(&edge);
    }
    // Breadth first, so that each name is explained by its shortest chain.
    std::deque<std::string> queue = {""};
    for (; !queue.empty(); queue.pop_front()) {
      for (const Edge* edge : edges_) {
        if (edge->from() == queue.front() && reached_by_.emplace(edge->to(), edge).second) {
          queue.push_back(edge->to());
          order_.push_back(edge->to());
        }
      }
    }
  }

  Status Verdict() const {
    for (const std::string& name : order_) {
      if (MatchesAny(name, task_.refused())) return Cuda(name);
    }
    if (!resolution_.failure().empty()) return Unsolvable();
    Strings tritons;
    for (const v1::Package& package : resolution_.packages()) {
      // Check the packages as well as the edges, since a requirement that could not be parsed has
      // no edge.
      if (MatchesAny(package.name(), task_.refused())) return Cuda(package.name());
      if (Contains(packages_.triton(), package.name())) tritons.push_back(package.name());
    }
    if (!recipe_.has_rocm() || tritons.size() < 2) return absl::OkStatus();
    return Refused(
        StrCat("replace ROCm's Triton: ", tritons[0], " and ", tritons[1], " overwrite each other"),
        StrCat(ChainTo(tritons[0]), "\n", ChainTo(tritons[1])));
  }

 private:
  // Whether the requirement is part of the solution, or of uv's account of why there is none.
  bool Counts(const Edge& edge) const {
    if (edge.from().empty()) return true;
    if (!resolution_.failure().empty()) {
      return named_.contains(edge.to());
    }
    const v1::Package* from = Chosen(edge.from());
    const v1::Package* to = Chosen(edge.to());
    return from != nullptr && to != nullptr && from->version() == edge.from_version() &&
           Contains(to->required_by(), edge.from());
  }

  const v1::Package* Chosen(const std::string& name) const {
    const auto found = std::ranges::find(resolution_.packages(), name, &v1::Package::name);
    return found == resolution_.packages().end() ? nullptr : &*found;
  }

  std::string Asker(const Edge& root) const {
    for (const v1::InstalledComponent& component : recipe_.components()) {
      if (Contains(component.requirements(), root.requirement()) ||
          Contains(component.recommends(), root.requirement())) {
        return StrCat("component ", component.id());
      }
    }
    return "the stack";
  }

  // "component demo -> demo-lib>=1 (1.2) -> nvidia-cublas"
  std::string Chain(const Edge& last) const {
    std::string chain = last.requirement();
    const Edge* edge = &last;
    while (!edge->from().empty()) {
      const Edge* const* before = Find(reached_by_, edge->from());
      if (before == nullptr) return StrCat(edge->from(), " -> ", chain);
      chain = StrCat((*before)->requirement(), " (", edge->from_version(), ") -> ", chain);
      edge = *before;
    }
    return StrCat(Asker(*edge), " -> ", chain);
  }

  std::string ChainTo(const std::string& name) const {
    if (const Edge* const* edge = Find(reached_by_, name)) return Chain(**edge);
    const v1::Package* package = Chosen(name);
    return package != nullptr ? StrCat(Commas(package->required_by()), " -> ", name) : name;
  }

  static Status Refused(string_view what, string_view chains) {
    return Failure(
        Reason::kRefused, StrCat("refused: this would ", what, "\n", chains),
        "require a version of that package that works with this PyTorch, let PyTorch move with "
        "--unseal, or give it a stack with another one (--stack NAME --channel NAME)");
  }

  Status Cuda(const std::string& name) const {
    return Refused(StrCat("add the CUDA package ", name, " to a ROCm stack"), ChainTo(name));
  }

  std::optional<std::string> ExactVersionOf(const std::string& name) const {
    for (const std::string& exact : task_.offer().only()) {
      if (RequiredName(exact) == name) return exact.substr(exact.rfind('=') + 1);
    }
    return std::nullopt;
  }

  Status Unsolvable() const {
    for (const Edge* edge : edges_) {
      if (!edge->unmet() || !named_.contains(edge->to())) continue;
      const std::string& name = edge->to();
      const bool core = MatchesAny(name, packages_.core());
      if (const auto version = ExactVersionOf(name)) {
        return Refused(StrCat("replace ", recipe_.has_rocm() ? "ROCm's " : "", name, " ", *version),
                       Chain(*edge));
      }
      for (const auto& [id, rule] : catalog_.known_bad()) {
        if (rule.package() != name || !Contains(task_.offer().never(), name + rule.versions()))
          continue;
        return Failure(
            Reason::kUnsolvable,
            StrCat("no usable version of ", name, " fits: ", name, rule.versions(),
                   " is known to be bad (", rule.reason(), ")\n", Chain(*edge)),
            StrCat("require another version, or change [known_bad.", id, "] in the catalog"));
      }
      if (core && recipe_.has_rocm()) {
        return Refused(StrCat("take ", name, " from outside channel ", recipe_.channel(), ", as ",
                              base::PublicIndex(task_.routing().channel_index()),
                              " has no build of it that fits"),
                       Chain(*edge));
      }
      if (const std::string* absence = Find(resolution_.absent(), name)) {
        const bool owned = MatchesAny(name, task_.routing().owned());
        return Failure(Reason::kUnsolvable,
                       StrCat("cannot find ", name, ": ", *absence,
                              owned ? ", and the channel owns this name" : "", "\n", Chain(*edge)),
                       "check the name, and the index that should have it");
      }
    }
    std::string askers;
    for (const Edge* edge : edges_) {
      if (edge->from().empty() && named_.contains(edge->to())) {
        absl::StrAppend(&askers, Chain(*edge), "\n");
      }
    }
    return Failure(Reason::kUnsolvable,
                   StrCat("these requirements cannot all be met\n", askers,
                          "uv says: ", absl::StripPrefix(resolution_.failure(), "error: ")),
                   "loosen one of them, or install the component in a stack of its own "
                   "(--stack NAME)");
  }

  const Catalog& catalog_;
  const catalog::Packages& packages_;
  const v1::Recipe& recipe_;
  const worker::ResolveTask& task_;
  const worker::Resolution& resolution_;
  const std::set<std::string> named_;
  std::vector<const Edge*> edges_;
  std::map<std::string, const Edge*> reached_by_;
  Strings order_;
};

bool KeepsStamp(const Catalog& catalog, const v1::Generation& previous, const v1::Recipe& recipe) {
  return previous.recipe().stamp() == recipe.stamp() ||
         (recipe.has_stamp() && InstalledRocmStamp(catalog, previous) == recipe.stamp());
}

// Whether a package of the previous generation may carry over. Device wheels for GPUs that are
// gone drop out by themselves, since nothing requires them.
bool CarriesOver(const Catalog& catalog, const v1::Generation& previous, const v1::Recipe& recipe,
                 const v1::Package& package) {
  const v1::Recipe& before = previous.recipe();
  if (before.channel() != recipe.channel() || before.python().abi() != recipe.python().abi()) {
    return false;
  }
  if (package.built_from_source() && !std::ranges::equal(before.targets(), recipe.targets())) {
    return false;
  }
  if (MatchesAny(package.name(), catalog.packages().core()))
    return KeepsStamp(catalog, previous, recipe);
  // A package such as MIGraphX is built for one ROCm release, and has to move with it.
  const std::string own = StampOf(Version::Parse(package.version()).value_or(Version()), false);
  return own.empty() || !recipe.has_stamp() || own == recipe.stamp() ||
         before.stamp() == recipe.stamp();
}

void TellTarget(const catalog::Layout& layout, const v1::Recipe& recipe,
                worker::ResolveTask& task) {
  if (!layout.target_variable().empty() && !recipe.targets().empty())
    task.set_build_inputs(StrCat(layout.target_variable(), "=", recipe.targets(0)));
}

}  // namespace

worker::Routing RoutingFor(const Catalog& catalog, const catalog::Channel& channel) {
  worker::Routing routing;
  routing.set_channel_index(channel.index());
  routing.set_prefer_pypi(channel.prefer_pypi());
  *routing.mutable_indexes() = channel.indexes();
  *routing.mutable_owned() = channel.owns();
  if (!channel.rocm().empty()) routing.mutable_owned()->MergeFrom(catalog.packages().core());
  return routing;
}

worker::ResolveTask ResolveTaskFor(const Catalog& catalog, const v1::Generation& previous,
                                   const v1::Recipe& recipe, bool wsl) {
  worker::ResolveTask task;
  *task.mutable_python() = recipe.python();
  for (const std::string& requirement : DirectRequirements(recipe)) {
    task.add_requirements(requirement);
  }
  task.mutable_requirements()->MergeFrom(recipe.pins());

  worker::Offer& offer = *task.mutable_offer();
  *offer.mutable_only() = recipe.pins();
  offer.set_stamp(recipe.stamp());
  for (const std::string& bad : KnownBad(catalog, recipe, wsl).Excluded()) offer.add_never(bad);
  const bool sealed = IsSealed(previous, recipe);
  for (const v1::Package& package : previous.packages()) {
    const std::string exact = StrCat(package.name(), "==", package.version());
    const bool core = MatchesAny(package.name(), catalog.packages().core());
    if (CarriesOver(catalog, previous, recipe, package)) {
      *task.add_locked() = package;
    } else if (sealed) {
      // A change of Python needs other files, but should keep the same versions.
      task.add_preferred(exact);
    }
    if (sealed && core && KeepsStamp(catalog, previous, recipe)) offer.add_only(exact);
  }

  if (recipe.has_rocm()) *task.mutable_refused() = catalog.packages().cuda();
  const catalog::Channel* channel = Find(catalog.channel(), recipe.channel());
  const bool own_layout = recipe.has_layout() || channel == nullptr;
  if (const auto* layout =
          Find(catalog.layout(), own_layout ? recipe.layout() : channel->layout())) {
    for (const std::string& name : StampVersioned(*layout)) offer.add_stamp_versioned(name);
    TellTarget(*layout, recipe, task);
  } else {
    // A component such as vLLM may bring AMD's packages without a release having been chosen.
    for (const std::string& name : SortedKeys(catalog.layout()))
      TellTarget(catalog.layout().at(name), recipe, task);
  }
  return task;
}

Status JudgeResolution(const Catalog& catalog, const v1::Recipe& recipe,
                       const worker::ResolveTask& task, const worker::Resolution& resolution) {
  return Judge(catalog, recipe, task, resolution).Verdict();
}

}  // namespace mlstack::plan
