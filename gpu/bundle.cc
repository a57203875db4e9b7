#include "gpu/bundle.h"

#include <absl/strings/match.h>
#include <zlib.h>
#include <zstd.h>

#include "gpu/target_id.h"

namespace mlstack {
namespace {

constexpr string_view kPlainMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr string_view kCompressedMagic = "CCOB";
// Room for 400 targets.
constexpr size_t kLargestDirectory = size_t{32} << 10U;
// zstd gives nothing before it has a whole block, of up to 128 KiB.
constexpr size_t kCompressedPrefix = size_t{192} << 10U;
constexpr size_t kMostBundles = 100'000;
constexpr int kMostTargets = 400;

Status Damaged(string_view what) { return Failure(Reason::kDamaged, StrCat("a bundle ", what)); }

// Adds the bundle's targets to `file`, and returns the offset at which the bundle ends.
StatusOr<uint64_t> ReadDirectory(string_view bytes, uint64_t size, v1::KernelFile& file) {
  if (!absl::StartsWith(bytes, kPlainMagic) || bytes.size() < 32)
    return Damaged("has no directory");
  uint64_t at = 32;
  uint64_t end = 0;
  for (uint64_t left = NumberAt(bytes, 24, 8); left > 0; --left) {
    const uint64_t offset = NumberAt(bytes, at, 8);
    const uint64_t length = NumberAt(bytes, at + 8, 8);
    const uint64_t id_size = NumberAt(bytes, at + 16, 8);
    at += 24;
    if (at > bytes.size() || id_size > bytes.size() - at)
      return Damaged("has a directory that is cut short");
    if (offset > size || length > size - offset) return Damaged("has an entry beyond its end");
    const auto target = TargetInBundleId(bytes.substr(at, id_size));
    if (target && length > 0 && !Contains(file.targets(), *target)) file.add_targets(*target);
    if (file.targets_size() > kMostTargets) return Damaged("has too many targets");
    at += id_size;
    end = std::max(end, offset + length);
  }
  return std::max(end, at);
}

std::string Decompressed(uint64_t method, std::string input) {
  std::string output(kLargestDirectory, '\0');
  if (method == 0) {
    uLongf size = output.size();
    ::uncompress(reinterpret_cast<Bytef*>(output.data()), &size,
                 reinterpret_cast<Bytef*>(input.data()), input.size());
    return output.substr(0, size);
  }
  // A large window costs only address space, since zstd touches no more of it than it outputs.
  constexpr int kLargestWindowLog = 30;
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> zstd(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(zstd.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
  ZSTD_inBuffer from{input.data(), input.size(), 0};
  ZSTD_outBuffer to{output.data(), output.size(), 0};
  if (method == 1) ZSTD_decompressStream(zstd.get(), &to, &from);
  return output.substr(0, to.pos);
}

StatusOr<uint64_t> ReadCompressed(const FileSpan& span, v1::KernelFile& file) {
  const std::string header = span.Read(0, 32);
  const uint64_t version = NumberAt(header, 4, 2);
  if (version < 1 || version > 3)
    return Damaged(StrCat("is compressed in the unknown version ", version));
  // Version 1 does not give its own size, so no bundle after it can be found.
  const size_t width = version == 3 ? 8 : 4;
  const size_t sizes = version == 1 ? width : 2 * width;
  const uint64_t total = version == 1 ? span.size : NumberAt(header, 8, width);
  const size_t body = 8 + sizes + 8;
  if (total <= body || total > span.size) return Damaged("is cut short");
  const std::string plain = Decompressed(
      NumberAt(header, 6, 2), span.Read(body, std::min<uint64_t>(total - body, kCompressedPrefix)));
  if (plain.empty()) return Damaged("cannot be decompressed");
  RETURN_IF_ERROR(ReadDirectory(plain, NumberAt(header, 8 + sizes - width, width), file).status());
  return total;
}

uint64_t SkipPadding(const FileSpan& span, uint64_t at) {
  for (std::string bytes; !(bytes = span.Read(at, 8192)).empty(); at += bytes.size()) {
    if (const size_t first = bytes.find_first_not_of('\0'); first != std::string::npos)
      return at + first;
  }
  return span.size;
}

}  // namespace

bool IsBundle(string_view head) {
  return absl::StartsWith(head, kPlainMagic) || absl::StartsWith(head, kCompressedMagic);
}

Status ReadBundles(const FileSpan& span, v1::KernelFile& file) {
  for (uint64_t at = SkipPadding(span, 0); at < span.size; at = SkipPadding(span, at)) {
    if (file.bundles() >= kMostBundles)
      return Damaged(StrCat("lies beyond the limit of ", kMostBundles));
    const FileSpan rest = span.From(at);
    const bool compressed = rest.Read(0, 4) == kCompressedMagic;
    ASSIGN_OR_RETURN(const uint64_t size,
                     compressed ? ReadCompressed(rest, file)
                                : ReadDirectory(rest.Read(0, kLargestDirectory), rest.size, file));
    file.set_bundles(file.bundles() + 1);
    file.set_compressed(file.compressed() || compressed);
    at += size;
  }
  return absl::OkStatus();
}

}  // namespace mlstack
