#include "client/explain/matcher.h"

#include <absl/strings/ascii.h>

#include <numeric>

namespace mlstack {
namespace {

constexpr size_t kWindow = size_t{128} << 10U;
// No term matches more bytes than this, so no match is lost between two windows.
constexpr size_t kOverlap = 2048;
constexpr size_t kLongestQuote = 300;
constexpr size_t kMostTargets = 32;

}  // namespace

Matcher::Matcher(const v1::Rules& rules) {
  const v1::LogFacts& logs = rules.logs();
  std::vector lists = {&logs.nvidia(), &logs.amd(), &logs.cuda()};
  for (const auto& [id, each] : rules.diagnosis()) {
    lists.insert(lists.end(), {&each.certain(), &each.likely(), &each.possible(), &each.hints(),
                               &each.doubts()});
  }
  for (const auto* signs : lists) {
    for (const std::string& sign : *signs) {
      for (const SignTerm& term : ParseSign(sign)) {
        int number = 0;
        if (index_.contains({term.pattern, term.twice}) ||
            patterns_.Add(term.pattern, SignOptions(), &number) != RE2::NoError)
          continue;
        index_[{term.pattern, term.twice}] = number;
        terms_.push_back({.twice = term.twice});
      }
    }
  }
  Strings words;
  if (!terms_.empty()) patterns_.Compile(&words);
  RE2::Options options = SignOptions();
  options.set_literal(true);
  options.set_max_mem(32 << 20);
  words_ = std::make_unique<RE2::Set>(options, RE2::UNANCHORED);
  for (const std::string& word : words) words_->Add(word, nullptr);
  words_->Compile();
}

void Matcher::Take(string_view piece) {
  const size_t before = squeezed_.size();
  AppendSqueezed(piece, squeezed_);
  if (squeezed_.size() == before) return;
  pieces_.push_back({.squeezed_at = before, .text_at = text_.size()});
  absl::StrAppend(&text_, absl::StripAsciiWhitespace(piece), " ");
  if (squeezed_.size() < kWindow && text_.size() < 8 * kWindow) return;
  Scan();
  const auto kept = std::ranges::find_if(pieces_, [&](const Piece& each) {
    return squeezed_.size() - each.squeezed_at <= kOverlap &&
           text_.size() - each.text_at <= kWindow;
  });
  const Piece cut = *kept;
  pieces_.erase(pieces_.begin(), kept);
  for (Piece& each : pieces_)
    each = {each.squeezed_at - cut.squeezed_at, each.text_at - cut.text_at};
  squeezed_.erase(0, cut.squeezed_at);
  text_.erase(0, cut.text_at);
}

void Matcher::Finish() {
  lines_.Finish();
  // A term that says what must not follow needs one more character to look at.
  squeezed_ += '~';
  if (!pieces_.empty()) Scan();
}

void Matcher::Scan() {
  if (terms_.empty()) return;
  std::vector<int> words;
  std::vector<int> candidates(terms_.size());
  RE2::Set::ErrorInfo error{};
  words_->Match(squeezed_, &words, &error);
  if (error.kind == RE2::Set::kNoError) {
    patterns_.AllPotentials(words, &candidates);
  } else {
    std::iota(candidates.begin(), candidates.end(), 0);
  }
  for (const int number : candidates) {
    if (!terms_[number].found) Search(patterns_.GetRE2(number), terms_[number]);
  }
  static const RE2 kTarget(R"((gfx(?:1\d\d\d|[89]\d[0-9a-c])))", RE2::Latin1);
  re2::StringPiece rest(squeezed_);
  for (std::string target;
       targets_.size() < kMostTargets && RE2::FindAndConsume(&rest, kTarget, &target);)
    targets_.insert(target);
}

void Matcher::Search(const RE2& pattern, Term& term) const {
  std::array<re2::StringPiece, 2> match;
  for (size_t at = 0; !term.found && at < squeezed_.size() &&
                      pattern.Match(squeezed_, at, squeezed_.size(), RE2::UNANCHORED, match.data(),
                                    term.twice ? 2 : 1);) {
    const size_t begin = match[0].data() - squeezed_.data();
    at = begin + std::max<size_t>(match[0].size(), 1);
    if (term.first_group == std::string(match[1])) continue;
    term.quotes.push_back(Quote(begin, at));
    term.found = !term.twice || term.first_group;
    term.first_group = std::string(match[1]);
  }
}

std::string Matcher::Quote(size_t begin, size_t end) const {
  const auto first = std::ranges::upper_bound(pieces_, begin, {}, &Piece::squeezed_at) - 1;
  const auto after = std::ranges::lower_bound(pieces_, end, {}, &Piece::squeezed_at);
  string_view text =
      string_view(text_).substr(0, after == pieces_.end() ? text_.size() : after->text_at);
  text.remove_prefix(first->text_at);
  // Quotes only the part of a long line that has the match.
  const size_t lead = begin - first->squeezed_at;
  const bool cut = text.size() > kLongestQuote && lead > kLongestQuote / 3;
  for (std::string skipped; cut && skipped.size() < lead - kLongestQuote / 4;
       text.remove_prefix(1)) {
    AppendSqueezed(text.substr(0, 1), skipped);
  }
  return OneLine(StrCat(cut ? "..." : "", absl::StripAsciiWhitespace(text)), kLongestQuote);
}

std::optional<Strings> Matcher::Quotes(string_view sign) const {
  Strings quotes;
  for (const SignTerm& wanted : ParseSign(sign)) {
    const int* number = Find(index_, std::pair(wanted.pattern, wanted.twice));
    if (number == nullptr || terms_[*number].found == wanted.negated) return std::nullopt;
    if (!wanted.negated) std::ranges::copy(terms_[*number].quotes, std::back_inserter(quotes));
  }
  return quotes;
}

}  // namespace mlstack
