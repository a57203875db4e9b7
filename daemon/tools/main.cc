// The `mlstack-catalog` program. It makes keys, signs and verifies a site's catalog, and prints the
// docs pages that are generated from the built-in one.

#include "common/base/command_line.h"
#include "common/base/files.h"
#include "common/base/mlstack_version.h"
#include "common/base/time.h"
#include "common/python/version.h"
#include "daemon/base/config/toml_reader.h"
#include "daemon/catalog/signed/release_list.h"
#include "daemon/catalog/signed/signed_catalog.h"
#include "daemon/tools/components_page.h"
#include "daemon/tools/troubleshooting.h"

namespace mlstack::tools {
namespace {

struct SigningOptions {
  std::string file;
  Strings keys;
  std::string output;
  catalog::SignedCatalog header{.min_version = "0"};
  uint32_t days = 90;
  bool releases = false;
  bool force = false;
};

StatusOr<std::string> MakeKey(const SigningOptions& options) {
  ASSIGN_OR_RETURN(const std::string pem, base::NewPrivateKey());
  RETURN_IF_ERROR(
      WithHint(CreateFile(options.file, pem, 0600), "name a file that does not exist yet"));
  ASSIGN_OR_RETURN(const base::Signature proof, base::SignWith(pem, ""));
  return proof.key + "\n";
}

StatusOr<std::string> Describe(string_view text, const Strings& keys) {
  if (!std::ranges::all_of(keys, base::IsPublicKey)) {
    return BadInput("--key takes the public key itself here",
                    "give it as `mlstack-catalog keygen` printed it");
  }
  ASSIGN_OR_RETURN(
      const auto state,
      catalog::Accept(catalog::UnderKeys({}, keys), text, Now(),
                      catalog::ParseSigned(text).value_or(catalog::SignedCatalog()).kind));
  return StrCat("sequence ", state.sequence(), ", good until ",
                Timestamp(catalog::ParseSigned(text)->expires), "\n");
}

StatusOr<std::string> SignCatalog(const SigningOptions& options) {
  ASSIGN_OR_RETURN(const std::string catalog, ReadFile(options.file, base::kLargestToml));
  RETURN_IF_ERROR(options.releases ? catalog::ParseReleaseList(catalog, options.file).status()
                                   : catalog::BuildCatalog(
                                         {{.path = options.file, .text = catalog, .remote = true}})
                                         .status());
  if (!std::ranges::all_of(options.header.trust, base::IsPublicKey)) {
    return BadInput("--trust takes a public key", "give it as `mlstack-catalog keygen` printed it");
  }
  if (!Version::Parse(options.header.min_version))
    return BadInput("--min-version takes a version", StrCat("give one like ", kVersion));
  catalog::SignedCatalog result = options.header;
  if (options.releases) result.kind = catalog::kReleaseList;
  if (result.sequence == 0) result.sequence = Now();
  result.expires = Now() + (int64_t{options.days} * 86'400);
  result.message = catalog::MessageFor(result, catalog);
  for (const std::string& file : options.keys) {
    ASSIGN_OR_RETURN(const std::string pem, ReadFile(file));
    const auto signature = base::SignWith(pem, result.message);
    RETURN_IF_ERROR(WithContext(signature.status(), file));
    result.signatures.push_back(*signature);
  }
  std::string text = catalog::SignedText(result);
  RETURN_IF_ERROR(catalog::ParseSigned(text).status());
  if (text.size() > base::kLargestToml)
    return BadInput("the signed catalog would be larger than 1 MiB", "shorten it");
  if (options.output.empty()) return text;
  // Do not overwrite a file that is not signed: it might be the private key or the source catalog.
  const std::string there = Exists(options.output) ? ReadFile(options.output).value_or("?") : "";
  if (!options.force && !there.empty() && !catalog::ParseSigned(there).ok()) {
    return BadInput(StrCat(options.output, " exists, and is nothing that `sign` wrote"),
                    "name another file, or give --force to replace it");
  }
  RETURN_IF_ERROR(ReplaceFile(options.output, text, 0644));
  return "";
}

int SigningMain(int argc, char** argv) {
  SigningOptions options;
  CommandLine app("Makes keys for, signs and verifies a site's mlstack catalog.",
                  "mlstack-catalog");
  app.require_subcommand(1)->set_version_flag("--version", StrCat("mlstack-catalog ", kVersion));
  CLI::App& keygen =
      *app.add_subcommand("keygen", "Write a private key to FILE, and print its public key");
  CLI::App& sign = *app.add_subcommand("sign", "Check the catalog in FILE, and sign it");
  CLI::App& verify = *app.add_subcommand("verify", "Say whether a new machine would accept FILE");
  const CLI::App& page =
      *app.add_subcommand("troubleshooting", "Print the built-in diagnoses, in Markdown");
  const CLI::App& components =
      *app.add_subcommand("components", "Print the built-in components, in Markdown");
  for (const auto& [command, help] :
       {std::pair{&keygen, "A new file"}, std::pair{&sign, "A catalog, in TOML"},
        std::pair{&verify, "What `sign` wrote"}})
    command->add_option("FILE", options.file, help)->required()->type_name("");
  sign.add_option("--key", options.keys, "A private key's file; may be repeated")
      ->required()
      ->allow_extra_args(false);
  sign.add_flag("--releases", options.releases, "FILE is a list of mlstack's own releases");
  sign.add_option("-o,--output", options.output, "Where to write it (default: standard output)");
  sign.add_flag("--force", options.force, "Replace a file that `sign` did not write");
  sign.add_option("--sequence", options.header.sequence,
                  "Higher than the last one (default: the time)");
  sign.add_option("--days", options.days, "Until it expires, at most 3660 (default: 90)")
      ->check(CLI::Range(0, 3660).description(""));
  sign.add_option("--min-version", options.header.min_version,
                  "The oldest mlstack that may use it");
  sign.add_option("--trust", options.header.trust,
                  "From now on trust only these public keys; may be repeated")
      ->allow_extra_args(false);
  verify.add_option("--key", options.keys, "A trusted public key")
      ->required()
      ->allow_extra_args(false);
  if (const auto ended = app.Read(argc, argv)) return *ended;
  const auto run = [&]() -> StatusOr<std::string> {
    if (page.parsed()) return TroubleshootingPage(catalog::BuildCatalog({}).value());
    if (components.parsed()) return ComponentsPage(catalog::BuildCatalog({}).value());
    if (keygen.parsed()) return MakeKey(options);
    if (sign.parsed()) return SignCatalog(options);
    ASSIGN_OR_RETURN(const std::string text, ReadFile(options.file, base::kLargestToml));
    return Describe(text, options.keys);
  };
  const auto output = run();
  const Status status =
      output.ok() ? WriteAll(STDOUT_FILENO, *output, "standard output") : output.status();
  if (status.ok()) return 0;
  const auto hint = HintOf(status);
  WriteAll(STDERR_FILENO,
           Printable(StrCat("error: ", status.message(), "\n",
                            hint ? StrCat("hint: ", *hint, "\n") : "")),
           "")
      .IgnoreError();
  return Is(Reason::kBadInput, status) || Is(Reason::kNotFound, status) ? 2 : 1;
}

}  // namespace
}  // namespace mlstack::tools

// NOLINTNEXTLINE(*-exception-escape)
int main(int argc, char** argv) { return mlstack::tools::SigningMain(argc, argv); }
