#include "client/cli/parser.h"

#include <absl/strings/ascii.h>

#include <array>

#include "client/fleet/fleet.h"
#include "common/base/command_line.h"
#include "common/base/mlstack_version.h"

namespace mlstack::cli {
namespace {

const std::array kCommands = {
    &kInstall, &kUpdate, &kRemove,    &kRollback, &kPin,    &kUnpin,  &kRun,     &kSubshell,
    &kEnv,     &kApp,    &kVenv,      &kStatus,   &kList,   &kInfo,   &kHistory, &kDiff,
    &kGpus,    &kHealth, &kMetrics,   &kDiag,     &kBench,  &kReport, &kDoctor,  &kExplain,
    &kInspect, &kVerify, &kRepair,    &kGc,       &kExport, &kImport, &kRefresh, &kJobs,
    &kAttach,  &kCancel, &kTelemetry, &kAdopt,    &kUpgrade};

constexpr char kFooter[] = R"(With no command it opens its screens. Or start with:
  mlstack install pytorch
  mlstack run -- python train.py
  mlstack doctor
  mlstack --host gpu1,gpu2 health

`mlstack COMMAND --help` tells more. The exit status is 0 when done, 1 on
failure, and 2 when the command could not be tried or could not tell.)";

void AddOptions(CLI::App& app, unsigned int options, Invocation& invocation) {
  if ((options & kStack) != 0) {
    app.add_option("--stack", invocation.stack, "The stack (default: default)")->type_name("NAME");
  }
  if ((options & kSource) != 0) {
    app.add_option("--channel", invocation.channel, "Where ROCm comes from (see `mlstack list`)")
        ->type_name("NAME");
    app.add_option("--target", invocation.targets, "Build for this GPU, or `auto`; may be repeated")
        ->type_name("gfxN")
        ->delimiter(',')
        ->allow_extra_args(false);
  }
  if ((options & kConfirm) != 0) {
    app.add_flag("--dry-run", invocation.dry_run, "Show the plan, and stop");
  }
  if ((options & (kConfirm | kNeverAsks)) != 0)
    app.add_flag("-y,--yes", invocation.yes, "Do not ask");
  if ((options & kShell) != 0) {
    app.add_option("--shell", invocation.shell, "bash, zsh or fish (default: $SHELL)")
        ->type_name("SHELL");
  }
  if ((options & kJson) != 0) app.add_flag("--json", invocation.json, "Print the result as JSON");
  if ((options & kVerbose) != 0) {
    app.add_flag("-v,--verbose", invocation.verbose, "Show what builds and checks print");
  }
}

std::string NumberProblem(const std::string& word) {
  const auto number = ParseUnsigned(word);
  return number && *number <= UINT32_MAX
             ? ""
             : StrCat("`", word, "` is not a whole number from 0 to ", UINT32_MAX);
}

void AddFlags(CLI::App& app, std::span<const Flag> flags, Invocation& invocation) {
  for (const Flag& flag : flags) {
    const auto add = [&]<typename T>(T Invocation::* member) {
      if constexpr (std::is_same_v<T, bool>) {
        app.add_flag(flag.name, invocation.*member, flag.help);
      } else {
        CLI::Option& option = *app.add_option(flag.name, invocation.*member, flag.help);
        option.type_name(flag.value_name)->allow_extra_args(false);
        if constexpr (std::is_convertible_v<T, std::optional<uint32_t>>)
          option.check(NumberProblem);
      }
    };
    std::visit(add, flag.target);
  }
}

void AddCommand(CLI::App& app, const Command& command, Invocation& invocation) {
  CLI::App& parser = *app.add_subcommand(command.name, command.summary);
  parser.footer(command.details)->group("Commands");
  AddOptions(parser, command.options, invocation);
  AddFlags(parser, command.flags, invocation);
  if (fleet::Supports(command)) AddFlags(parser, fleet::kFlags, invocation);
  const Arguments& arguments = command.arguments;
  if (arguments.name == nullptr) return;
  CLI::Option& option = *parser.add_option(arguments.name, invocation.arguments, arguments.help);
  option.type_name("");
  if (arguments.most != kMany) option.expected(1)->allow_extra_args(false);
}

Status UsageError(string_view problem, const Command* command) {
  return BadInput(problem, StrCat("see `mlstack ", command != nullptr ? command->name : "",
                                  command != nullptr ? " " : "", "--help`"));
}

std::string CommandHint(const std::string& word) {
  // Other tools' words, whose spelling is nearest to a command that does something else.
  const std::map<std::string, std::string> synonyms = {{"uninstall", "remove"},
                                                       {"reinstall", "repair"}};
  const std::string* meant = Find(synonyms, Folded(word));
  Strings names;
  for (const Command* known : kCommands) names.emplace_back(known->name);
  return meant != nullptr ? StrCat("did you mean `", *meant, "`?")
                          : SuggestOr(word, names, "see `mlstack --help`");
}

// Where another program's command line begins, which the parser must not see.
Strings::iterator EndOfOwnWords(Strings& words, Strings::iterator word) {
  while (word != words.end() && word->starts_with('-') && *word != "--") {
    const bool has_value = *word == "--stack" || fleet::IsFlag(*word);
    word += has_value && word + 1 != words.end() ? 2 : 1;
  }
  return word;
}

// The parser cannot have an option whose value is optional, or begins with a dash.
void CompleteSince(Strings& words) {
  const auto since = std::ranges::find(words, "--since");
  if (since == words.end()) return;
  const string_view next = since + 1 == words.end() ? "--" : string_view(since[1]);
  const bool has_value = next.size() < 2 || next[0] != '-' || absl::ascii_isdigit(next[1]);
  absl::StrAppend(&*since, "=", has_value ? next : "24h");
  if (has_value) words.erase(since + 1);
}

// What goes to the daemon must be UTF-8.
void MakeSendable(const Command& command, Invocation& invocation) {
  for (std::string* text : {&invocation.stack, &invocation.channel, &invocation.amd_prefix,
                            &invocation.cluster, &invocation.platform})
    *text = Printable(*text);
  for (std::string& text : invocation.targets) text = Printable(text);
  if ((command.options & (kPassThrough | kPaths)) != 0) return;
  for (std::string& text : invocation.arguments) text = Printable(text);
}

}  // namespace

std::span<const Command* const> Commands() { return kCommands; }

const Command* CommandNamed(string_view name) {
  const auto* const found = std::ranges::find(kCommands, name, &Command::name);
  return found == kCommands.end() ? nullptr : *found;
}

std::vector<OptionHelp> OptionsOf(const Command& command) {
  CLI::App app;
  Invocation unused;
  AddCommand(app, command, unused);
  std::vector<OptionHelp> options;
  for (const CLI::Option* option : app.get_subcommand(command.name)->get_options()) {
    OptionHelp help{.help = option->get_description(),
                    .takes_value = option->get_expected_min() > 0};
    for (const std::string& name : option->get_snames()) help.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) help.names.push_back("--" + name);
    if (!help.names.empty()) options.push_back(std::move(help));
  }
  return options;
}

StatusOr<const Command*> Parse(Strings words, Invocation& invocation) {
  const auto first = EndOfOwnWords(words, words.begin());
  const Command* command = first != words.end() ? CommandNamed(*first) : nullptr;
  if (first != words.end() && command == nullptr && *first != "help") {
    return BadInput(StrCat("there is no command named `", *first, "`"),
                    std::find(words.begin(), first, "--host") != first
                        ? "put commas between hosts: --host a,b"
                        : CommandHint(*first));
  }
  // Options may come before the command's name too.
  if (first != words.end()) std::rotate(words.begin(), first, first + 1);
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  Strings passed_on;
  if (command != nullptr && (command->options & kPassThrough) != 0) {
    const auto end = EndOfOwnWords(words, words.begin() + 1);
    passed_on.assign(end != words.end() && *end == "--" ? end + 1 : end, words.end());
    words.erase(end, words.end());
  } else if (const auto end = std::ranges::find(words, "--");
             command == &kApp && end != words.end()) {
    passed_on.assign(end + 1, words.end());
    words.erase(end, words.end());
  }

  if ((command == nullptr || !fleet::Supports(*command)) &&
      std::ranges::any_of(words,
                          [](const std::string& word) { return word.starts_with("--host"); })) {
    return BadInput(command == nullptr
                        ? "--host needs a command"
                        : StrCat("`", command->name, "` cannot be run on other hosts"),
                    StrCat("--host is for ", Commas(fleet::CommandNames())));
  }
  if (command == &kHealth) CompleteSince(words);

  CommandLine app("PyTorch that is seen to work on your AMD GPU, and that stays working.",
                  "mlstack");
  app.footer(kFooter)->require_subcommand(0, 1);
  app.set_version_flag("--version", StrCat("mlstack ", kVersion));
  for (const Command* each : kCommands) {
    if (command == nullptr || each == command) AddCommand(app, *each, invocation);
  }
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::Success& done) {
    app.exit(done);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    return UsageError(error.what(), command);
  }
  if (command == nullptr) {
    Say(app.help());
    return BadInput("no command was given");
  }
  invocation.arguments.insert(invocation.arguments.end(), passed_on.begin(), passed_on.end());
  if (std::cmp_less(invocation.arguments.size(), command->arguments.least)) {
    const string_view name = command->arguments.name;
    return UsageError(
        StrCat(command->name, " needs ", name.find_first_of("AEIO") == 0 ? "an " : "a ", name),
        command);
  }
  MakeSendable(*command, invocation);
  return command;
}

}  // namespace mlstack::cli
