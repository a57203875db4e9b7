// Parses a program's options with CLI11, with help that fits a terminal of 80 columns.
#pragma once

#include <CLI/CLI.hpp>
#include <absl/strings/str_format.h>

#include "common/base/text.h"

namespace mlstack {

class CommandLine : public CLI::App {
 public:
  CommandLine(std::string summary, std::string program)
      : CLI::App(std::move(summary), std::move(program)) {
    formatter(std::make_shared<Narrow>());
  }

  // Parses the arguments. Returns an exit status if the program should end now, because it has
  // printed its help or a usage error.
  std::optional<int> Read(int argc, char** argv) {
    try {
      parse(argc, argv);
      return std::nullopt;
    } catch (const CLI::Success& done) {
      return exit(done);
    } catch (const CLI::ParseError& error) {
      std::string program = get_name();
      for (const CLI::App* command : get_subcommands()) program += " " + command->get_name();
      std::cerr << "error: " << Printable(error.what()) << "\nhint: see `" << program
                << " --help`\n";
      return 2;
    }
  }

 private:
  class Narrow final : public CLI::Formatter {
   public:
    std::string make_option_desc(const CLI::Option* option) const override {
      return absl::StrJoin(Wrapped(option->get_description(), 80 - get_column_width()), "\n");
    }

    std::string make_subcommand(const CLI::App* command) const override {
      size_t width = 0;
      for (const CLI::App* each : command->get_parent()->get_subcommands({}))
        width = std::max(width, each->get_name().size());
      return absl::StrFormat("  %-*s  %s\n", width, command->get_name(),
                             command->get_description());
    }
  };
};

}  // namespace mlstack
