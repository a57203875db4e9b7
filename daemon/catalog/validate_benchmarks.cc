#include "daemon/catalog/validate_benchmarks.h"

#include "common/python/requirement.h"
#include "daemon/catalog/validate.h"

namespace mlstack::catalog {

Status ValidateBenchmarks(Catalog& catalog, const base::Origins& origins) {
  constexpr uint32_t kDefaultTimeout = 600;
  for (const std::string& name : SortedKeys(catalog.benchmark())) {
    catalog::Benchmark& benchmark = catalog.mutable_benchmark()->at(name);
    const std::string key = StrCat("benchmark.", name);
    if (!IsIdentifier(name)) return origins.Error(key, "is not a valid name", kIdentifierRule);
    if (benchmark.probe() && !origins.Of(key + ".probe").starts_with("catalog/builtin/"))
      return origins.Error(key + ".probe", "is only for the built-in probes", "remove it");
    if (benchmark.probe() == !benchmark.script().empty()) {
      return origins.Error(
          key, benchmark.probe() ? "is a built-in probe" : "has no script",
          benchmark.probe() ? "choose another name" : "give `script` or `script_file`");
    }
    if (benchmark.timeout_s() == 0) benchmark.set_timeout_s(kDefaultTimeout);
    for (std::string& alias : *benchmark.mutable_aliases()) alias = Folded(alias);
    for (std::string& package : *benchmark.mutable_needs()) package = NormalName(package);
  }
  for (const std::string& pattern : catalog.runtimes().system()) {
    if (pattern.starts_with('/')) continue;
    return origins.Error("runtimes.system",
                         StrCat("holds \"", pattern, "\", which is no full path"),
                         "begin it with a slash");
  }
  return absl::OkStatus();
}

}  // namespace mlstack::catalog
