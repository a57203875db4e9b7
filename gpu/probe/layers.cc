// The softmax, RMSNorm and attention tests, which compare with the CPU's results in double
// precision.

#include <cmath>
#include <numeric>

#include "gpu/probe/exercise.h"

namespace mlstack::probe {
namespace {

using Row = std::vector<double>;

constexpr size_t kRowLength = 4096;
// The input rows repeat, so the CPU computes only a few and still checks them all. The period is
// prime, so that no stride in a kernel lines up with it.
constexpr size_t kDistinctRows = 61;
constexpr double kTolerance = 1e-4;

Row SoftmaxOf(Row row) {
  const double most = std::ranges::max(row);
  for (double& value : row) value = std::exp(value - most);
  const double sum = std::accumulate(row.begin(), row.end(), 0.0);
  for (double& value : row) value /= sum;
  return row;
}

Row RmsNormOf(Row row) {
  const double mean = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / kRowLength;
  for (size_t i = 0; i < row.size(); ++i)
    row[i] *= Noise(2, i) / std::sqrt(mean + kernel::kRmsEpsilon);
  return row;
}

void TestRows(const Exercise& exercise, const char* name, Row (*reference)(Row)) {
  Gpu& gpu = exercise.gpu;
  const auto input = [](size_t i) { return 4 * Noise(1, i % (kDistinctRows * kRowLength)); };
  const size_t bytes = exercise.StreamBytes();
  const Buffer in = gpu.Allocate(bytes);
  const Buffer out = gpu.Allocate(bytes);
  const Buffer weights = gpu.Allocate(kRowLength * sizeof(float));
  gpu.Write<float>(in, input);
  gpu.Write<float>(weights, [](size_t i) { return Noise(2, i); });
  // Each value is read and written once; further passes over a row come from the cache.
  exercise.Measure(Text("rows of ", kRowLength), kBytesUnit, 2.0 * bytes, [&] {
    gpu.Launch(name, bytes / sizeof(float) / kRowLength,
               {.a = in.get(), .b = weights.get(), .out = out.get(), .size = kRowLength});
  });

  Row expected;
  for (size_t first = 0; first < kDistinctRows * kRowLength; first += kRowLength) {
    Row row(kRowLength);
    for (size_t i = 0; i < kRowLength; ++i) row[i] = input(first + i);
    std::ranges::copy(reference(row), std::back_inserter(expected));
  }
  gpu.Read<float>(out, [&](size_t i, float got) {
    const double right = expected[i % (kDistinctRows * kRowLength)];
    Expect("value", i, got, right, kTolerance * std::abs(right));
  });
}

Row AttentionOf(const Row& queries, const Row& keys, const Row& values) {
  using kernel::kHead;
  const size_t length = queries.size() / kHead;
  Row out(queries.size());
  for (size_t query = 0; query < length; ++query) {
    Row scores(length);
    for (size_t i = 0; i < keys.size(); ++i)
      scores[i / kHead] += queries[query * kHead + i % kHead] * keys[i] / std::sqrt(kHead);
    scores = SoftmaxOf(scores);
    for (size_t i = 0; i < values.size(); ++i)
      out[query * kHead + i % kHead] += scores[i / kHead] * values[i];
  }
  return out;
}

}  // namespace

void TestSoftmax(const Exercise& exercise) { TestRows(exercise, "softmax", SoftmaxOf); }

void TestRmsNorm(const Exercise& exercise) { TestRows(exercise, "rmsnorm", RmsNormOf); }

void TestAttention(const Exercise& exercise) {
  constexpr size_t kLength = 512;
  constexpr size_t kHeadSize = kLength * kernel::kHead;
  constexpr size_t kDistinctHeads = 3;
  Gpu& gpu = exercise.gpu;
  const size_t heads = 2 * size_t{std::clamp(gpu.device().processors, 1U, 512U)};
  const auto input = [](uint64_t seed, size_t i) {
    return 2 * Noise(seed, i % (kDistinctHeads * kHeadSize));
  };
  std::vector<Buffer> inputs;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    inputs.push_back(gpu.Allocate(heads * kHeadSize * sizeof(float)));
    gpu.Write<float>(inputs.back(), [&](size_t i) { return input(seed, i); });
  }
  const Buffer out = gpu.Allocate(inputs[0].bytes);
  // Two matrix products for each head.
  exercise.Measure(Text("length ", kLength), kOperationsUnit, 4.0 * heads * kLength * kHeadSize,
                   [&] {
                     gpu.Launch("attention", heads * kLength / kernel::kBlock,
                                {.a = inputs[0].get(),
                                 .b = inputs[1].get(),
                                 .c = inputs[2].get(),
                                 .out = out.get(),
                                 .size = kLength});
                   });

  Row expected;
  for (size_t head = 0; head < std::min(heads, kDistinctHeads); ++head) {
    const auto of_head = [&](uint64_t seed) {
      Row values(kHeadSize);
      for (size_t i = 0; i < kHeadSize; ++i) values[i] = input(seed, head * kHeadSize + i);
      return values;
    };
    std::ranges::copy(AttentionOf(of_head(0), of_head(1), of_head(2)),
                      std::back_inserter(expected));
  }
  gpu.Read<float>(out, [&](size_t i, float got) {
    Expect("value", i, got, expected[i % expected.size()], kTolerance);
  });
}

}  // namespace mlstack::probe
