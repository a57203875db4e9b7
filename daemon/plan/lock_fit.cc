#include "daemon/plan/lock_fit.h"

#include "common/python/requirement.h"
#include "daemon/plan/choices.h"

namespace mlstack::plan {
namespace {

// Decides how to use a GPU. If the lock records one with the same target, its override is reused.
// Otherwise the lock's kernels and the catalog decide.
v1::GpuIntent IntentHere(const Catalog& catalog, const v1::Recipe& lock, const v1::Gpu& gpu) {
  v1::GpuIntent intent;
  intent.set_pci(gpu.pci());
  intent.set_name(gpu.name());
  if (gpu.has_gfx()) intent.set_gfx(gpu.gfx());
  const catalog::Target* target = Find(catalog.target(), gpu.gfx());
  const auto there = std::ranges::find(lock.gpus(), gpu.gfx(), &v1::GpuIntent::gfx);
  const std::string runs_as = there != lock.gpus().end()               ? there->runs_as()
                              : target != nullptr && !gpu.integrated() ? target->runs_as()
                                                                       : "";
  intent.set_used(Contains(lock.targets(), gpu.gfx()) || Contains(lock.targets(), runs_as));
  if (intent.used() && !Contains(lock.targets(), gpu.gfx())) intent.set_runs_as(runs_as);
  intent.set_reason(!intent.used()         ? "the lock has no kernels for it"
                    : intent.has_runs_as() ? StrCat("runs the lock's ", runs_as, " kernels")
                                           : "the lock has its kernels");
  return intent;
}

Status FitGpus(const Catalog& catalog, const v1::Machine& machine, const Strings& targets,
               const v1::Recipe& lock, v1::Plan& plan) {
  v1::Recipe& recipe = *plan.mutable_recipe();
  recipe.clear_gpus();
  RETURN_IF_ERROR(CheckTargets(lock, targets));
  if (lock.targets().empty()) {
    if (!machine.gpus().empty() && !lock.has_rocm())
      AddNotice(plan, "the lock has no ROCm, so it will not use this machine's AMD GPUs");
    return absl::OkStatus();
  }
  Strings here;
  Strings covered;
  for (const v1::Gpu& gpu : machine.gpus()) {
    const v1::GpuIntent& intent = *recipe.add_gpus() = IntentHere(catalog, lock, gpu);
    if (gpu.has_gfx() && !Contains(here, gpu.gfx())) here.push_back(gpu.gfx());
    if (intent.used()) covered.push_back(intent.has_runs_as() ? intent.runs_as() : intent.gfx());
  }
  if (covered.empty() && !here.empty() && targets.empty()) {
    return Failure(
        Reason::kRefused,
        StrCat("it has kernels for ", Commas(lock.targets()), ", and this machine has ",
               Commas(here)),
        StrCat("build it with `install --target ", here[0],
               "` and export that, or import it all the same with --target ", lock.targets(0)));
  }
  // A later install must not drop kernels that were asked for.
  recipe.set_explicit_targets(covered.empty() || !targets.empty());
  for (const std::string& gfx : targets.empty() ? ToStrings(lock.targets()) : targets) {
    if (!recipe.explicit_targets() || Contains(covered, Folded(gfx))) continue;
    v1::GpuIntent& intent = *recipe.add_gpus();
    intent.set_gfx(Folded(gfx));
    intent.set_name(Folded(gfx));
    intent.set_used(true);
    intent.set_reason("not in this machine");
  }
  return absl::OkStatus();
}

}  // namespace

Status CheckTargets(const v1::Recipe& recipe, const Strings& targets) {
  for (const std::string& written : targets) {
    const std::string gfx = Folded(written);
    const auto is_served = [&](const v1::GpuIntent& gpu) { return gpu.used() && gpu.gfx() == gfx; };
    if (Contains(recipe.targets(), gfx) || std::ranges::any_of(recipe.gpus(), is_served)) continue;
    return Failure(
        Reason::kRefused, StrCat("it has no kernels for ", OneLine(gfx, 40)),
        StrCat("build a stack for it first: mlstack install pytorch --stack NAME --target ",
               OneLine(gfx, 40)));
  }
  return absl::OkStatus();
}

Status FitLock(const Catalog& catalog, const v1::Machine& machine, const v1::Python& python,
               const Strings& targets, const v1::Generation& lock, v1::Plan& plan) {
  const v1::Python& needed = lock.recipe().python();
  if (needed.arch() != python.arch()) {
    return Failure(Reason::kRefused,
                   StrCat("it is for ", needed.arch(), ", and this machine is ", python.arch()),
                   "export it from a machine of this kind");
  }
  if (!Satisfies(python.glibc(), ">=" + needed.glibc())) {
    return Failure(
        Reason::kRefused,
        StrCat("it needs glibc ", needed.glibc(), ", and this machine has ", python.glibc()),
        "export it from a machine whose distro is no newer than this one's");
  }
  for (const v1::Package& package : lock.packages()) {
    if (lock.recipe().has_rocm() && MatchesAny(package.name(), catalog.packages().cuda())) {
      return Failure(Reason::kRefused,
                     StrCat("it would add the CUDA package ", package.name(), " to a ROCm stack"),
                     "make it again with `mlstack export`");
    }
  }
  for (const v1::InstalledComponent& component : lock.recipe().components()) {
    const catalog::Component* known = Find(catalog.component(), component.id());
    if (known == nullptr && !component.has_package())
      AddNotice(plan, StrCat("this machine's catalog lacks ", component.id(),
                             ", so it cannot be checked"));
    if (known != nullptr && known->tier() == v1::TIER_BLOCKED) {
      return Failure(Reason::kRefused,
                     StrCat("component ", component.id(), " is blocked in this machine's catalog"),
                     "ask whoever keeps the catalog");
    }
  }
  *plan.mutable_recipe() = lock.recipe();
  *plan.mutable_recipe()->mutable_python() = python;
  *plan.mutable_packages() = lock.packages();
  AddChoice(plan, "channel", lock.recipe().channel(), "as in the lock");
  AddChoice(plan, "python", python.version(), python.path());
  return FitGpus(catalog, machine, targets, lock.recipe(), plan);
}

}  // namespace mlstack::plan
