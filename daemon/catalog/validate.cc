#include "daemon/catalog/validate.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <set>

#include "common/python/requirement.h"
#include "common/rocm/kfd.h"
#include "daemon/base/config/check_ids.h"
#include "daemon/base/url.h"
#include "daemon/catalog/kernel_faults.h"

namespace mlstack::catalog {
namespace {

using List = google::protobuf::RepeatedPtrField<std::string>;

void Fold(List& names) {
  for (std::string& name : names) name = Folded(name);
}

class Validator {
 public:
  Validator(const Catalog& catalog, const base::Origins& origins)
      : catalog_(catalog), origins_(origins) {}

  Status Run() {
    RETURN_IF_ERROR(Each("channel", catalog_.channel(), &Validator::CheckChannel));
    RETURN_IF_ERROR(Each("component", catalog_.component(), &Validator::CheckComponent));
    RETURN_IF_ERROR(Each("known_bad", catalog_.known_bad(), &Validator::CheckKnownBad));
    RETURN_IF_ERROR(Each("target", catalog_.target(), &Validator::CheckTarget));
    RETURN_IF_ERROR(Each("kernel_fault", catalog_.kernel_fault(), &Validator::CheckKernelFault));
    for (const auto& [name, pairing] : catalog_.packages().pairs()) {
      for (const auto& [series, versions] : pairing.with_anchor()) {
        RETURN_IF_ERROR(
            CheckSpecifier(StrCat("packages.pairs.", name, ".with_anchor.", series), versions));
      }
    }
    for (const std::string& id : SortedKeys(catalog_.component())) {
      Strings path;
      RETURN_IF_ERROR(CheckAcyclic(id, path));
    }
    return absl::OkStatus();
  }

 private:
  template <typename Map, typename Check>
  Status Each(string_view table, const Map& rows, Check check) const {
    for (const std::string& id : SortedKeys(rows)) {
      const std::string key = StrCat(table, ".", id);
      if (!IsIdentifier(id)) return origins_.Error(key, "is not a valid name", kIdentifierRule);
      RETURN_IF_ERROR((this->*check)(key, rows.at(id)));
    }
    return absl::OkStatus();
  }

  template <typename Map>
  Status CheckReference(const std::string& key, const std::string& name, const Map& rows,
                        string_view table) const {
    if (rows.contains(name)) return absl::OkStatus();
    return origins_.Error(
        key, StrCat("names `", name, "`, which is not a known ", table),
        SuggestOr(name, SortedKeys(rows), StrCat("add a [", table, ".", name, "] table")));
  }

  Status CheckSpecifier(const std::string& key, const std::string& text) const {
    if (Specifier::Parse(text)) return absl::OkStatus();
    return origins_.Error(key, "is not a range of versions", R"(write it like ">=1.2,<2")");
  }

  Status CheckRequirements(const std::string& key, const List& requirements) const {
    for (const std::string& text : requirements) {
      if (Requirement::Parse(absl::StrReplaceAll(text, {{"{target}", "gfx"}}))) continue;
      return origins_.Error(key, StrCat("holds \"", text, "\", which is not a requirement"),
                            R"(write it like "name[extra]>=1.2"; packages come from indexes, )"
                            "so URLs, paths and pip options are not allowed");
    }
    return absl::OkStatus();
  }

  Status CheckChannel(const std::string& key, const catalog::Channel& channel) const {
    if (channel.index().empty() && !(channel.rocm().empty() && channel.owns().empty())) {
      return origins_.Error(key, "has no `index`", R"(add index = "https://host/simple")");
    }
    if (!channel.index().empty() && !base::IsIndexUrl(channel.index()))
      return origins_.Error(StrCat(key, ".index"), "is not an http or https URL",
                            base::kIndexUrlHint);
    for (const auto& [pattern, url] : channel.indexes()) {
      if (base::IsIndexUrl(url)) continue;
      return origins_.Error(StrCat(key, ".indexes.", pattern), "is not an http or https URL",
                            base::kIndexUrlHint);
    }
    static const RE2 kPattern(R"([\w.*?-]+)");
    for (const std::string& pattern : channel.owns()) {
      if (RE2::FullMatch(pattern, kPattern)) continue;
      return origins_.Error(StrCat(key, ".owns"),
                            StrCat("holds \"", pattern, "\", which is not a package name"),
                            R"(list names or patterns, like ["torch", "rocm*"])");
    }
    for (const std::string& target : channel.targets()) {
      RETURN_IF_ERROR(CheckReference(StrCat(key, ".targets"), target, catalog_.target(), "target"));
    }
    if (!channel.layout().empty()) {
      RETURN_IF_ERROR(
          CheckReference(StrCat(key, ".layout"), channel.layout(), catalog_.layout(), "layout"));
    }
    RETURN_IF_ERROR(CheckSpecifier(StrCat(key, ".stamps"), channel.stamps()));
    return CheckSpecifier(StrCat(key, ".python"), channel.python());
  }

  Status CheckComponent(const std::string& key, const catalog::Component& component) const {
    if (InstallsNothing(component)) {
      return origins_.Error(key, "installs nothing", "give it `requirements` or `depends`");
    }
    for (const std::string& id : component.depends()) {
      RETURN_IF_ERROR(
          CheckReference(StrCat(key, ".depends"), id, catalog_.component(), "component"));
    }
    RETURN_IF_ERROR(CheckRequirements(StrCat(key, ".requirements"), component.requirements()));
    RETURN_IF_ERROR(CheckRequirements(StrCat(key, ".recommends"), component.recommends()));
    return CheckSpecifier(StrCat(key, ".python"), component.python());
  }

  Status CheckKnownBad(const std::string& key, const catalog::KnownBad& bad) const {
    if (bad.reason().empty() || bad.package().empty() == bad.stamps().empty()) {
      return origins_.Error(key, "is incomplete",
                            "give a `reason`, and either `stamps` or `package` with `versions`");
    }
    RETURN_IF_ERROR(CheckSpecifier(StrCat(key, ".versions"), bad.versions()));
    return CheckSpecifier(StrCat(key, ".stamps"), bad.stamps());
  }

  Status CheckTarget(const std::string& key, const catalog::Target& target) const {
    if (!OverrideValue(key.substr(key.find('.') + 1))) {
      return origins_.Error(key, "is not the name of a target", "name it like gfx1100");
    }
    if (target.runs_as().empty()) return absl::OkStatus();
    return CheckReference(StrCat(key, ".runs_as"), target.runs_as(), catalog_.target(), "target");
  }

  Status CheckKernelFault(const std::string& key, const catalog::KernelFault& fault) const {
    const RE2 pattern(fault.pattern(), RE2::Quiet);
    if (!pattern.ok() || RE2::FullMatch("", pattern)) {
      return origins_.Error(StrCat(key, ".pattern"),
                            pattern.ok() ? "matches every line"
                                         : StrCat("is not a regular expression: ", pattern.error()),
                            R"(write it in RE2's syntax, like 'ring \S+ timeout')");
    }
    if (fault.summary().empty())
      return origins_.Error(key, "has no `summary`", "say what happened");
    if (!fault.ends().empty()) {
      for (const std::string& ended : FaultsEndedBy(fault)) {
        RETURN_IF_ERROR(
            CheckReference(StrCat(key, ".ends"), ended, catalog_.kernel_fault(), "kernel_fault"));
      }
      return absl::OkStatus();
    }
    if (!Contains(base::check::kAll, fault.check())) {
      return origins_.Error(StrCat(key, ".check"), "must name a check",
                            StrCat("use one of ", Commas(base::check::kAll)));
    }
    if (fault.verdict() == v1::VERDICT_WARN || fault.verdict() == v1::VERDICT_FAIL) {
      return absl::OkStatus();
    }
    return origins_.Error(StrCat(key, ".verdict"), "must be warn or fail",
                          R"(write it like verdict = "warn")");
  }

  Status CheckAcyclic(const std::string& id, Strings& path) {
    const size_t* known = Find(chains_, id);
    if (path.size() + (known != nullptr ? *known : 1) > kLongestChain) {
      return origins_.Error(
          StrCat("component.", path.front(), ".depends"),
          StrCat("begins a chain that is longer than the limit of ", kLongestChain),
          "let fewer components stand between it and what it needs");
    }
    if (known != nullptr) return absl::OkStatus();
    if (Contains(path, id)) {
      return origins_.Error(StrCat("component.", path.back(), ".depends"),
                            StrCat("makes a circle: ", absl::StrJoin(path, " -> "), " -> ", id),
                            "remove one of those dependencies");
    }
    path.push_back(id);
    const catalog::Component& component = catalog_.component().at(id);
    Strings needed = ToStrings(component.depends());
    for (const auto& [where, variant] : component.on()) {
      needed.insert(needed.end(), variant.depends().begin(), variant.depends().end());
    }
    size_t chain = 1;
    for (const std::string& next : needed) {
      RETURN_IF_ERROR(CheckAcyclic(next, path));
      chain = std::max(chain, chains_.at(next) + 1);
    }
    path.pop_back();
    chains_[id] = chain;
    return absl::OkStatus();
  }

  const Catalog& catalog_;
  const base::Origins& origins_;
  // The length of the longest chain from each component that has been checked.
  std::map<std::string, size_t> chains_;
};

}  // namespace

bool IsIdentifier(string_view name) {
  static const RE2 kForm("[a-z0-9][a-z0-9._-]{0,63}");
  return RE2::FullMatch(std::string(name), kForm);
}

bool InstallsNothing(const catalog::Component& component) {
  return component.requirements().empty() && component.depends().empty() &&
         component.system().empty();
}

void Normalize(Catalog& catalog) {
  constexpr uint32_t kDefaultCheckTimeout = 300;
  for (auto& [id, channel] : *catalog.mutable_channel()) {
    Fold(*channel.mutable_targets());
    channel.set_layout(Folded(channel.layout()));
  }
  for (auto& [id, component] : *catalog.mutable_component()) {
    Fold(*component.mutable_depends());
    Fold(*component.mutable_aliases());
    if (component.tier() == v1::TIER_UNSPECIFIED) component.set_tier(v1::TIER_CANDIDATE);
    if (component.check_timeout_s() == 0) component.set_check_timeout_s(kDefaultCheckTimeout);
    if (component.main_package().empty() && !component.requirements().empty()) {
      component.set_main_package(RequiredName(component.requirements(0)));
    }
  }
  for (auto& [id, bad] : *catalog.mutable_known_bad()) {
    Fold(*bad.mutable_targets());
    bad.set_package(NormalName(bad.package()));
  }
  for (auto& [id, fault] : *catalog.mutable_kernel_fault()) {
    constexpr size_t kLongestText = 300;
    fault.set_check(Folded(fault.check()));
    fault.set_ends(Folded(fault.ends()));
    fault.set_summary(OneLine(fault.summary(), kLongestText));
    fault.set_next_step(OneLine(fault.next_step(), kLongestText));
  }
  for (auto& [id, target] : *catalog.mutable_target()) target.set_runs_as(Folded(target.runs_as()));
  for (auto& [id, device] : *catalog.mutable_device()) device.set_gfx(Folded(device.gfx()));
}

Status Validate(const Catalog& catalog, const base::Origins& origins) {
  return Validator(catalog, origins).Run();
}

}  // namespace mlstack::catalog
