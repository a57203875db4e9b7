// The GEMM tests, and the stress test that is made of them.

#include <bit>
#include <cmath>
#include <deque>

#include "gpu/probe/exercise.h"

namespace mlstack::probe {
namespace {

// With small whole numbers every sum is exact, in whatever order it is made.
int Entry(uint64_t matrix, size_t place) {
  return static_cast<int>(kernel::Scramble((matrix << 40U) + place) % 31) - 15;
}

uint16_t AsHalf(int whole) {
  if (whole == 0) return 0;
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(whole));
  constexpr uint32_t kExponentShift = (127U - 15U) << 23U;
  return (bits >> 31U << 15U) | (((bits & 0x7fffffffU) - kExponentShift) >> 13U);
}

class Product {
 public:
  Product(Gpu& gpu, size_t side, bool half)
      : gpu_(gpu), side_(side), half_(half), a_(Input(1)), b_(Input(2)), out_(NewOutput()) {}

  const Buffer& out() const { return out_; }
  Buffer NewOutput() const { return gpu_.Allocate(side_ * side_ * sizeof(float)); }
  std::string name() const { return Text(half_ ? "fp16 " : "fp32 ", side_); }
  double operations() const { return 2.0 * side_ * side_ * side_; }

  void Launch(const Buffer& out) const {
    const size_t tiles = side_ / kernel::kTile;
    gpu_.Launch(half_ ? "gemm_fp16" : "gemm_fp32", tiles * tiles,
                {.a = a_.get(), .b = b_.get(), .out = out.get(), .size = uint32_t(side_)});
  }

  // Freivalds' check: for random weights w, the product times w must equal a times (the transpose
  // of b times w). This finds a wrong value without computing the product on the CPU.
  void Check() const {
    const auto weight = [](size_t column) -> uint64_t { return kernel::Scramble(column) | 1U; };
    std::vector<uint64_t> folded(side_);
    std::vector<uint64_t> expected(side_);
    std::vector<uint64_t> got(side_);
    for (size_t i = 0; i < side_ * side_; ++i) folded[i % side_] += Entry(2, i) * weight(i / side_);
    for (size_t i = 0; i < side_ * side_; ++i)
      expected[i / side_] += Entry(1, i) * folded[i % side_];
    gpu_.Read<float>(out_, [&](size_t i, float value) {
      // Matrix units do not round their sums as IEEE 754 does.
      if (!(std::abs(value - std::round(value)) <= (half_ ? 0.4F : 0))) Blame(i, value);
      got[i / side_] += std::llround(value) * weight(i % side_);
    });
    const size_t row = std::ranges::mismatch(got, expected).in1 - got.begin();
    if (row == side_) return;
    gpu_.Read<float>(out_, [&](size_t i, float value) {
      if (i / side_ == row && std::llround(value) != Exact(i)) Blame(i, value);
    });
    throw Stop(kWrongResult, "row ", row, " of the product was wrong, and then read differently");
  }

 private:
  Buffer Input(uint64_t matrix) const {
    Buffer buffer = gpu_.Allocate(side_ * side_ * (half_ ? 2 : 4));
    if (half_) {
      gpu_.Write<uint16_t>(buffer, [&](size_t i) { return AsHalf(Entry(matrix, i)); });
    } else {
      gpu_.Write<float>(buffer, [&](size_t i) { return static_cast<float>(Entry(matrix, i)); });
    }
    return buffer;
  }

  int Exact(size_t place) const {
    int sum = 0;
    for (size_t k = 0; k < side_; ++k)
      sum += Entry(1, place / side_ * side_ + k) * Entry(2, place % side_ * side_ + k);
    return sum;
  }

  [[noreturn]] void Blame(size_t place, float value) const {
    throw Stop(kWrongResult, "row ", place / side_, ", column ", place % side_,
               " of the product is ", value, ", and the CPU has ", Exact(place));
  }

  Gpu& gpu_;
  const size_t side_;
  const bool half_;
  const Buffer a_;
  const Buffer b_;
  const Buffer out_;
};

void TestGemm(const Exercise& exercise, bool half) {
  const Product product(exercise.gpu, exercise.MatrixSide(), half);
  exercise.Measure(product.name(), kOperationsUnit, product.operations(),
                   [&] { product.Launch(product.out()); });
  product.Check();
}

// Computes the product repeatedly, and compares each result with the one that the CPU has checked.
class Repeater {
 public:
  Repeater(Gpu& gpu, size_t side, bool half)
      : gpu_(gpu), product_(gpu, side, half), again_(product_.NewOutput()) {
    product_.Launch(product_.out());
    product_.Check();
  }

  // Runs for about a tenth of a second, and returns the number of operations done.
  double RunBatch() {
    gpu_.Fill(again_, 0xff);
    const auto start = Clock::now();
    const kernel::Mismatches found = gpu_.Compare([&](void* out) {
      for (int i = 0; i < batch_; ++i) {
        product_.Launch(again_);
        gpu_.Stream("compare_words", again_.bytes,
                    {.a = again_.get(), .b = product_.out().get(), .out = out});
      }
    });
    if (found.count != 0) {
      throw Stop(kWrongResult, "the ", product_.name(), " product changed under load, in ",
                 found.count, found.count == 1 ? " value" : " values");
    }
    const double done = batch_ * product_.operations();
    batch_ = static_cast<int>(std::clamp(0.1 * batch_ / SecondsSince(start), 1.0, 1000.0));
    return done;
  }

 private:
  Gpu& gpu_;
  const Product product_;
  const Buffer again_;
  int batch_ = 1;
};

}  // namespace

void TestGemmFp32(const Exercise& exercise) { TestGemm(exercise, false); }

void TestGemmFp16(const Exercise& exercise) {
  if (!exercise.gpu.HasKernel("gemm_fp16"))
    throw Stop(kSkipped, "mlstack knows no matrix instruction of ", exercise.gpu.device().gfx);
  TestGemm(exercise, true);
}

void TestStress(const Exercise& exercise) {
  constexpr int kStretches = 12;
  Gpu& gpu = exercise.gpu;
  std::deque<Repeater> products;
  products.emplace_back(gpu, exercise.MatrixSide(), false);
  if (gpu.HasKernel("gemm_fp16")) products.emplace_back(gpu, exercise.MatrixSide(), true);
  std::vector<Buffer> memory;
  memory.push_back(gpu.Allocate(exercise.StreamBytes()));

  // A card that slows down as it warms up shows in the later samples.
  Measurement speed{.name = "sustained", .unit = kOperationsUnit};
  uint32_t rounds = 0;
  const auto start = Clock::now();
  for (int stretch = 1; SecondsSince(start) < exercise.seconds; ++stretch) {
    const auto began = Clock::now();
    double operations = 0;
    do {
      for (Repeater& product : products) operations += product.RunBatch();
      RunPattern(gpu, memory, rounds++);
    } while (SecondsSince(start) < exercise.seconds * stretch / kStretches);
    speed.samples.push_back(operations / SecondsSince(began) / 1e9);
  }
  exercise.trial.measurements.push_back(std::move(speed));
  exercise.trial.detail = Text(rounds, " rounds of products and memory patterns");
}

}  // namespace mlstack::probe
