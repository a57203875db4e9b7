#include "daemon/probes/prober.h"

namespace mlstack::probes {

StatusOr<Subject> Prober::SubjectOf(const Catalog& catalog,
                                    std::optional<v1::Generation> generation,
                                    const Strings& gpus) const {
  std::string runtime = generation ? StackRuntime(catalog, *generation) : "";
  if (runtime.empty()) runtime = SystemRuntime(catalog);
  return ChooseSubject(*scanner_.Scan(), std::move(generation), runtime, gpus,
                       ToStrings(config_.health().ignore_gpus()));
}

StatusOr<Subject> Prober::ActiveSubject(const Catalog& catalog, const store::Stacks& stacks,
                                        const std::string& stack, bool system,
                                        const Strings& gpus) const {
  RETURN_IF_ERROR(stacks.CheckKnown(stack));
  if (system) return SubjectOf(catalog, std::nullopt, gpus);
  ASSIGN_OR_RETURN(auto active, stacks.Active(stack));
  return SubjectOf(catalog, std::move(active), gpus);
}

}  // namespace mlstack::probes
