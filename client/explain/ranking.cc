#include "client/explain/ranking.h"

namespace mlstack {
namespace {

// A finding on this machine lifts a cause above those of the next weight, but never above a certain
// cause.
constexpr int kCertain = 100;
constexpr int kLikely = 60;
constexpr int kPossible = 35;
constexpr int kSeenHere = 34;
constexpr int kFavouredHere = 32;
constexpr int kHint = 10;
constexpr int kFurtherSign = 2;
constexpr int kFarthestBehind = 45;
constexpr size_t kMostCauses = 5;
constexpr size_t kMostQuotes = 4;

struct Cause {
  int weight = 0;
  int score = 0;
  // The cause is too uncertain for its drastic fix to be shown.
  bool unsure = false;
  Strings quotes;
  v1::Finding finding;
};

void AddQuotes(const Strings& quotes, Cause& cause) {
  for (const std::string& quote : quotes) {
    if (cause.quotes.size() < kMostQuotes && !Contains(cause.quotes, quote))
      cause.quotes.push_back(quote);
  }
}

template <typename Signs>
bool ShowsAny(const Matcher& log, const Signs& signs) {
  return std::ranges::any_of(signs,
                             [&](const std::string& sign) { return log.Quotes(sign).has_value(); });
}

// ROCm's messages often say CUDA, so that word alone means NVIDIA only where the card is NVIDIA's.
bool IsOfNvidiaGpu(const v1::LogFacts& facts, const Matcher& log, const FindingsBuilder& here) {
  return !ShowsAny(log, facts.amd()) &&
         (ShowsAny(log, facts.nvidia()) ||
          (here.traits().contains("nvidia-card") && ShowsAny(log, facts.cuda())));
}

bool IsDrastic(const v1::LogFacts& facts, const v1::Finding& finding) {
  return std::ranges::any_of(facts.drastic(), [&](const std::string& pattern) {
    return RE2::PartialMatch(absl::StrJoin(finding.commands(), "\n"), RE2(pattern, RE2::Quiet));
  });
}

Cause Weigh(const v1::Diagnosis& diagnosis, const Matcher& log) {
  Cause cause;
  int further = 0;
  for (const auto& [signs, weight] : {std::pair{&diagnosis.certain(), kCertain},
                                      {&diagnosis.likely(), kLikely},
                                      {&diagnosis.possible(), kPossible}}) {
    for (const std::string& sign : *signs) {
      const auto quotes = log.Quotes(sign);
      if (!quotes) continue;
      AddQuotes(*quotes, cause);
      // A sign with more terms is stronger evidence.
      if (cause.weight == 0)
        cause.score = (cause.weight = weight) + static_cast<int>(quotes->size());
      ++further;
    }
  }
  if (cause.weight == 0) return cause;
  if (cause.weight == kLikely && ShowsAny(log, diagnosis.doubts())) {
    cause.score = cause.weight = kPossible;
    return cause;
  }
  const auto hints = std::ranges::count_if(
      diagnosis.hints(), [&](const std::string& sign) { return log.Quotes(sign).has_value(); });
  cause.score += kFurtherSign * std::min(further, 4) + kHint * std::min(static_cast<int>(hints), 2);
  return cause;
}

bool IsFromElsewhere(const v1::Machine& machine, const Matcher& log) {
  return !log.targets().empty() && !machine.wsl() &&
         std::ranges::none_of(
             machine.gpus(), [&](const v1::Gpu& gpu) { return log.targets().contains(gpu.gfx()); });
}

}  // namespace

v1::Findings RankCauses(const v1::Rules& rules, const Matcher& log, const FindingsBuilder& here) {
  const auto& seen = here.result().findings();
  // An override makes a log of this machine name another GPU.
  const bool elsewhere = IsFromElsewhere(rules.machine(), log) &&
                         std::ranges::count(seen, "wrong-hsa-override", &v1::Finding::id) == 0;
  const bool nvidia = IsOfNvidiaGpu(rules.logs(), log, here);
  std::vector<Cause> causes;
  for (const std::string& id : SortedKeys(rules.diagnosis())) {
    const v1::Diagnosis& diagnosis = rules.diagnosis().at(id);
    if (diagnosis.vendor() == (nvidia ? "amd" : "nvidia")) continue;
    Cause cause = Weigh(diagnosis, log);
    if (cause.weight == 0) continue;
    cause.finding = here.Describe(id, {});
    const auto same = std::ranges::find(seen, cause.finding.id(), &v1::Finding::id);
    const auto trait = std::ranges::find_if(diagnosis.favoured_by(), [&](const std::string& name) {
      return here.traits().contains(name);
    });
    const int ceiling = cause.weight < kCertain ? kCertain : 2 * kCertain;
    const bool confirmed = !elsewhere && same != seen.end();
    if (confirmed) {
      cause.finding = *same;
      cause.score = std::min(cause.score + kSeenHere, ceiling);
      cause.quotes.push_back(StrCat("On this machine: ", same->evidence()));
    } else if (!elsewhere && trait != diagnosis.favoured_by().end()) {
      cause.score = std::min(cause.score + kFavouredHere, ceiling);
      cause.quotes.push_back(StrCat("On this machine: ", here.traits().at(*trait)));
    }
    if (!elsewhere && std::ranges::any_of(diagnosis.unlikely_on(), [&](const std::string& name) {
          return here.traits().contains(name);
        })) {
      cause.score = cause.weight = kPossible;
    }
    // A trait or a hint raises a cause's rank, but is no evidence of the fault itself.
    if (cause.weight == kPossible && !confirmed && IsDrastic(rules.logs(), cause.finding)) {
      here.Prescribe(rules.logs().unsure(), {}, cause.finding);
      cause.unsure = true;
    }
    if (!diagnosis.tell_apart().empty()) cause.finding.set_tell_apart(diagnosis.tell_apart());
    causes.push_back(std::move(cause));
  }
  std::ranges::stable_sort(causes, std::greater(), &Cause::score);

  v1::Findings result;
  for (Cause& cause : causes) {
    if (std::cmp_equal(result.findings_size(), kMostCauses) ||
        cause.score < causes[0].score - kFarthestBehind)
      break;
    if (std::ranges::count(result.findings(), cause.finding.id(), &v1::Finding::id) > 0) continue;
    cause.finding.set_evidence(absl::StrJoin(cause.quotes, "\n"));
    cause.finding.set_confidence(cause.weight == kCertain                  ? "certain"
                                 : cause.score >= kLikely && !cause.unsure ? "likely"
                                                                           : "possible");
    cause.finding.clear_mends();
    *result.add_findings() = cause.finding;
  }
  if (result.findings_size() == 1 && !causes[0].unsure)
    result.mutable_findings(0)->clear_tell_apart();
  if (nvidia) {
    v1::NamedFact& fact = *result.add_facts();
    fact.set_name("log");
    fact.set_value("it is of an NVIDIA GPU, so the faults of AMD's were left out");
  } else if (elsewhere && !causes.empty()) {
    v1::NamedFact& fact = *result.add_facts();
    fact.set_name("log");
    fact.set_value(
        "it names only GPUs that this machine lacks, so it was judged on its text alone");
  }
  return result;
}

}  // namespace mlstack
