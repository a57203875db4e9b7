#include "common/python/version.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <tuple>

namespace mlstack {
namespace {

// An omitted number is 0.
std::optional<uint64_t> NumberOrZero(string_view digits) {
  return digits.empty() ? 0 : ParseUnsigned(digits);
}

std::string PreLabel(string_view spelling) {
  if (spelling[0] == 'a') return "a";
  return spelling[0] == 'b' ? "b" : "rc";
}

// Numbers sort above words, and by value.
std::weak_ordering CompareLocalPart(const std::string& a, const std::string& b) {
  const auto left = ParseUnsigned(a);
  const auto right = ParseUnsigned(b);
  if (left || right) return left <=> right;
  return a <=> b;
}

}  // namespace

std::optional<Version> Version::Parse(string_view text) {
  static const RE2 kForm(R"(v?(?:(\d+)!)?(\d+(?:\.\d+)*))"
                         R"((?:[-_.]?(alpha|a|beta|b|preview|pre|rc|c)[-_.]?(\d*))?)"
                         R"((?:-(\d+)|[-_.]?(post|rev|r)[-_.]?(\d*))?)"
                         R"((?:[-_.]?(dev)[-_.]?(\d*))?)"
                         R"((?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?)");
  struct {
    std::string epoch, release, pre, pre_number, bare_post, post, post_number, dev, dev_number,
        local;
  } part;
  if (!RE2::FullMatch(Folded(text), kForm, &part.epoch, &part.release, &part.pre, &part.pre_number,
                      &part.bare_post, &part.post, &part.post_number, &part.dev, &part.dev_number,
                      &part.local)) {
    return std::nullopt;
  }
  bool fits = true;
  const auto number = [&fits](string_view digits) {
    const auto value = NumberOrZero(digits);
    fits &= value.has_value();
    return value.value_or(0);
  };
  Version version;
  version.epoch_ = number(part.epoch);
  for (const string_view digits : absl::StrSplit(part.release, '.')) {
    version.release_.push_back(number(digits));
  }
  if (!part.pre.empty()) version.pre_ = {PreLabel(part.pre), number(part.pre_number)};
  if (!part.bare_post.empty()) version.post_ = number(part.bare_post);
  if (!part.post.empty()) version.post_ = number(part.post_number);
  if (!part.dev.empty()) version.dev_ = number(part.dev_number);
  for (const string_view word :
       absl::StrSplit(part.local, absl::ByAnyChar("-_."), absl::SkipEmpty())) {
    const auto value = ParseUnsigned(word);
    version.local_.push_back(value ? StrCat(*value) : std::string(word));
  }
  if (!fits) return std::nullopt;
  return version;
}

std::string Version::ToString() const {
  std::string text = epoch_ != 0 ? StrCat(epoch_, "!") : "";
  text += absl::StrJoin(release_, ".");
  if (pre_) absl::StrAppend(&text, pre_->first, pre_->second);
  if (post_) absl::StrAppend(&text, ".post", *post_);
  if (dev_) absl::StrAppend(&text, ".dev", *dev_);
  if (!local_.empty()) absl::StrAppend(&text, "+", Local());
  return text;
}

std::string Version::Series() const { return StrCat(Number(0), ".", Number(1)); }

std::string Version::Local() const { return absl::StrJoin(local_, "."); }

Version Version::WithoutLocal() const {
  Version copy = *this;
  copy.local_.clear();
  return copy;
}

std::weak_ordering Version::CompareRelease(const Version& other) const {
  if (epoch_ != other.epoch_) return epoch_ <=> other.epoch_;
  for (size_t i = 0; i < std::max(release_.size(), other.release_.size()); ++i) {
    if (Number(i) != other.Number(i)) return Number(i) <=> other.Number(i);
  }
  return std::weak_ordering::equivalent;
}

bool Version::StartsWith(const Version& prefix, size_t length) const {
  for (size_t i = 0; i < length; ++i) {
    if (Number(i) != prefix.Number(i)) return false;
  }
  return epoch_ == prefix.epoch_;
}

std::weak_ordering Version::operator<=>(const Version& other) const {
  if (const auto order = CompareRelease(other); std::is_neq(order)) return order;
  // 1.0.dev1 < 1.0a1.dev1 < 1.0a1 < 1.0 < 1.0.post1.dev1 < 1.0.post1
  const auto stage = [](const Version& v) {
    int phase = 2;
    if (v.pre_) phase = 1;
    if (!v.pre_ && !v.post_ && v.dev_) phase = 0;
    return std::make_tuple(phase, v.pre_, v.post_, !v.dev_, v.dev_);
  };
  if (const auto order = stage(*this) <=> stage(other); std::is_neq(order)) return order;
  return std::lexicographical_compare_three_way(local_.begin(), local_.end(), other.local_.begin(),
                                                other.local_.end(), CompareLocalPart);
}

std::optional<Specifier> Specifier::Parse(string_view text) {
  Specifier specifier;
  for (string_view rest : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    rest = absl::StripAsciiWhitespace(rest);
    Clause clause;
    for (const char* op : {"===", "==", "!=", "~=", "<=", ">=", "<", ">"}) {
      if (absl::ConsumePrefix(&rest, op)) {
        clause.op = op;
        break;
      }
    }
    if (clause.op == "==" || clause.op == "!=") clause.wildcard = absl::ConsumeSuffix(&rest, ".*");
    auto version = Version::Parse(rest);
    if (clause.op.empty() || !version) return std::nullopt;
    if (clause.op == "~=" && version->release_.size() < 2) return std::nullopt;
    clause.version = *std::move(version);
    specifier.clauses_.push_back(std::move(clause));
  }
  return specifier;
}

bool Specifier::Meets(const Version& version, const Clause& clause) {
  const Version& bound = clause.version;
  if (clause.op == "===") return version.ToString() == bound.ToString();
  const Version plain = bound.local_.empty() ? version.WithoutLocal() : version;
  if (clause.op == "==" || clause.op == "!=") {
    const bool equal =
        clause.wildcard ? plain.StartsWith(bound, bound.release_.size()) : plain == bound;
    return equal == (clause.op == "==");
  }
  if (clause.op == "~=")
    return plain >= bound && plain.StartsWith(bound, bound.release_.size() - 1);
  if (clause.op == "<=") return plain <= bound;
  if (clause.op == ">=") return plain >= bound;
  // "<2" leaves out 2's own pre-releases, and ">2" its post-releases.
  const bool same_release = std::is_eq(plain.CompareRelease(bound));
  if (clause.op == "<") {
    return plain < bound && !(same_release && plain.IsPrerelease() && !bound.IsPrerelease());
  }
  return plain > bound && !(same_release && plain.post_ && !bound.post_);
}

bool Specifier::Allows(const Version& version) const {
  return std::ranges::all_of(clauses_,
                             [&](const Clause& clause) { return Meets(version, clause); });
}

bool Satisfies(string_view version, string_view specifier) {
  const auto parsed = Version::Parse(version);
  return parsed && Specifier::Parse(specifier).value_or(Specifier()).Allows(*parsed);
}

}  // namespace mlstack
