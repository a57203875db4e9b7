#include "client/completion/complete.h"

#include <absl/strings/str_split.h>

#include "client/cli/command.h"

namespace mlstack::cli {
namespace {

// Each possible word, with its meaning.
using Offers = std::map<std::string, std::string>;

class Completer {
 public:
  explicit Completer(const Strings& words) {
    if (const auto flag = std::ranges::find(words, "--stack"); words.end() - flag > 2)
      stack_ = Printable(flag[1]);
  }

  // Without a daemon the reply is empty.
  template <typename Request>
  auto Asked(Request request) {
    request.set_stack(std::is_same_v<Request, v1::GetStatusRequest> ? "" : stack_);
    const auto reply = daemon_.Ask(request);
    return reply.value_or(typename decltype(reply)::value_type());
  }

  // Returns nothing if the value is a file name, which the shell completes itself.
  std::optional<Offers> ValuesOf(const std::string& option) {
    Offers offers;
    if (option == "--stack") {
      for (const auto reply = Asked(v1::GetStatusRequest());
           const v1::Generation& active : reply.stacks())
        offers[active.stack()];
    } else if (option == "--channel" || option == "--target") {
      for (const auto list = Asked(v1::ListComponentsRequest());
           const v1::Channel& channel : list.channels()) {
        if (option == "--channel") offers[channel.id()] = channel.summary();
        for (const std::string& gfx :
             option == "--target" ? ToStrings(channel.targets()) : Strings())
          offers[gfx];
      }
    } else if (option == "--gpu") {
      for (const auto reply = Asked(v1::GetStatusRequest()); const v1::Gpu& gpu : reply.gpus())
        offers[gpu.pci()] = gpu.name();
    } else if (option == "--shell") {
      offers = {{"bash", ""}, {"zsh", ""}, {"fish", ""}};
    } else if (option == "--platform") {
      offers = {{"linux", ""}, {"windows", ""}};
    } else {
      return std::nullopt;
    }
    return offers;
  }

  std::optional<Offers> ArgumentsOf(ArgumentKind kind) {
    using enum ArgumentKind;
    if (kind == kPath) return std::nullopt;
    Offers offers;
    if (const bool any = kind == kComponent || kind == kComponentOrSet;
        any || kind == kInstalledComponent || kind == kInstalledApp) {
      const auto list = Asked(v1::ListComponentsRequest());
      for (const v1::Component& each : list.components()) {
        if ((any ? !each.repair_only() : each.installed()) &&
            (kind != kInstalledApp || each.kind() == "app"))
          offers[each.id()] = each.summary();
      }
      for (const v1::ComponentSet& set : list.sets()) {
        if (kind == kComponentOrSet) offers[set.id()] = set.summary();
      }
    } else if (kind == kGeneration) {
      for (const auto reply = Asked(v1::GetHistoryRequest());
           const v1::GenerationSummary& each : reply.generations())
        offers[StrCat(each.id())] = each.action();
    } else if (kind == kBenchmark) {
      for (const auto reply = Asked(v1::ListBenchmarksRequest());
           const v1::Benchmark& each : reply.benchmarks())
        offers[each.name()] = each.summary();
    }
    return offers;
  }

 private:
  Daemon daemon_{{.patience = std::chrono::seconds(2), .may_start = false}};
  std::string stack_;
};

std::optional<Offers> OffersFor(const Strings& words) {
  const CommandSpec* spec = nullptr;
  for (size_t i = 0; i + 1 < words.size() && spec == nullptr; ++i) spec = CommandNamed(words[i]);
  Offers offers;
  if (spec == nullptr) {
    for (const ListedCommand& each : Commands()) offers[each.spec->name] = each.spec->summary;
    return offers;
  }
  if (std::find(words.begin(), words.end() - 1, "--") != words.end() - 1) return std::nullopt;
  Completer completer(words);
  const std::unique_ptr<Command> command = spec->create();
  offers["--help"] = "Print this help message and exit";
  for (const Option& option : command->options()) {
    const Strings names = absl::StrSplit(option.names, ',');
    if (option.value_name != nullptr && Contains(names, words[words.size() - 2]))
      return completer.ValuesOf(names.back());
    offers[names.back()] = option.help;
  }
  return words.back().starts_with('-') ? offers : completer.ArgumentsOf(command->arguments().kind);
}

}  // namespace

int Complete(const Strings& words) {
  const auto offers = words.empty() ? std::nullopt : OffersFor(words);
  for (const auto& [word, meaning] : offers.value_or(Offers())) {
    if (word.starts_with(words.back())) Print(StrCat(word, "\t", OneLine(meaning, 80)));
  }
  return offers ? 0 : 1;
}

}  // namespace mlstack::cli
