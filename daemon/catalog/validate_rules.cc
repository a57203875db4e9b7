#include "daemon/catalog/validate_rules.h"

#include "common/python/version.h"
#include "common/rocm/signs.h"
#include "daemon/catalog/validate.h"

namespace mlstack::catalog {
namespace {

constexpr char kPatternHint[] = "write it in RE2's syntax (docs/catalog.md)";

Status CheckSign(const std::string& key, const std::string& sign, const base::Origins& origins) {
  const std::vector<SignTerm> terms = ParseSign(sign);
  std::string flaw = terms[0].negated ? "begins with a negation" : "";
  for (const SignTerm& term : terms) {
    const RE2 pattern(term.pattern, SignOptions());
    if (!pattern.ok()) flaw = StrCat("is not a regular expression: ", pattern.error());
    if (RE2::FullMatch("", pattern)) flaw = "matches every log";
    if (term.twice && pattern.NumberOfCapturingGroups() == 0) flaw = "has @2 and no group";
  }
  return flaw.empty() ? absl::OkStatus()
                      : origins.Error(key, StrCat("holds '", OneLine(sign, 80), "', which ", flaw),
                                      kPatternHint);
}

Status CheckSigns(const std::string& key,
                  const google::protobuf::RepeatedPtrField<std::string>& signs,
                  const base::Origins& origins) {
  // The tests check the built-in patterns, and compiling them here would slow every start.
  if (origins.Of(key).starts_with("catalog/builtin/")) return absl::OkStatus();
  for (const std::string& sign : signs) RETURN_IF_ERROR(CheckSign(key, sign, origins));
  return absl::OkStatus();
}

Status CheckDiagnosis(const std::string& id, const v1::Diagnosis& diagnosis,
                      const base::Origins& origins) {
  const std::string key = StrCat("diagnosis.", id);
  if (!IsIdentifier(id) || !(diagnosis.kind().empty() || IsIdentifier(diagnosis.kind())))
    return origins.Error(key, "is not a valid name", kIdentifierRule);
  if (diagnosis.title().empty() || diagnosis.fix().empty())
    return origins.Error(key, "is incomplete", "give it a `title` and a `fix`");
  if (!Contains(Strings{"", "amd", "nvidia"}, diagnosis.vendor()))
    return origins.Error(StrCat(key, ".vendor"), "is no maker of GPUs that mlstack knows",
                         R"(write "amd" or "nvidia", or leave it out)");
  if ((diagnosis.has_in_stack() && diagnosis.in_stack().fix().empty()) ||
      (diagnosis.has_in_venv() && diagnosis.in_venv().fix().empty()))
    return origins.Error(key, "is incomplete", "give its `in_stack` and `in_venv` a `fix`");
  for (const auto& [name, signs] : {std::pair{"certain", &diagnosis.certain()},
                                    {"likely", &diagnosis.likely()},
                                    {"possible", &diagnosis.possible()},
                                    {"hints", &diagnosis.hints()},
                                    {"doubts", &diagnosis.doubts()}}) {
    RETURN_IF_ERROR(CheckSigns(StrCat(key, ".", name), *signs, origins));
  }
  return absl::OkStatus();
}

Status CheckLogFacts(const v1::LogFacts& logs, const base::Origins& origins) {
  RETURN_IF_ERROR(CheckSigns("logs.nvidia", logs.nvidia(), origins));
  RETURN_IF_ERROR(CheckSigns("logs.amd", logs.amd(), origins));
  RETURN_IF_ERROR(CheckSigns("logs.cuda", logs.cuda(), origins));
  for (const std::string& pattern : logs.drastic()) {
    if (const RE2 compiled(pattern, RE2::Quiet); !compiled.ok())
      return origins.Error("logs.drastic", StrCat("has a bad pattern: ", compiled.error()),
                           kPatternHint);
  }
  return absl::OkStatus();
}

Status CheckRule(const std::string& key, const std::string& diagnosis, const std::string& pattern,
                 const Catalog& catalog, const base::Origins& origins) {
  if (const RE2 compiled(pattern, RE2::Quiet); !compiled.ok())
    return origins.Error(key, StrCat("has a bad pattern: ", compiled.error()), kPatternHint);
  if (catalog.diagnosis().contains(diagnosis)) return absl::OkStatus();
  return origins.Error(StrCat(key, ".diagnosis"), "must name a [diagnosis] table",
                       SuggestOr(diagnosis, SortedKeys(catalog.diagnosis()), "add one"));
}

}  // namespace

Status ValidateRules(const Catalog& catalog, const base::Origins& origins) {
  for (const std::string& id : SortedKeys(catalog.diagnosis()))
    RETURN_IF_ERROR(CheckDiagnosis(id, catalog.diagnosis().at(id), origins));
  RETURN_IF_ERROR(CheckLogFacts(catalog.logs(), origins));
  for (const auto& [id, rule] : catalog.bad_variable()) {
    const std::string key = StrCat("bad_variable.", id);
    if (rule.name().empty()) return origins.Error(key, "has no `name`", "give the variable's");
    RETURN_IF_ERROR(CheckRule(key, rule.diagnosis().empty() ? "harmful-variable" : rule.diagnosis(),
                              rule.value(), catalog, origins));
  }
  for (const auto& [id, rule] : catalog.bad_system()) {
    const std::string key = StrCat("bad_system.", id);
    if (!Specifier::Parse(rule.kernel()))
      return origins.Error(StrCat(key, ".kernel"), "is not a bound on versions",
                           R"(write it like "<6.12")");
    RETURN_IF_ERROR(CheckRule(key, rule.diagnosis(), rule.unless_kernel(), catalog, origins));
  }
  return absl::OkStatus();
}

}  // namespace mlstack::catalog
