// Winograd's F(4x4, 3x3) in exact integers: 36 products for 16 results instead of 144.
//
//   576 * y = At * ((G * w * Gt) .* (Bt * x * B)) * A
//
// The matrices are scaled to whole numbers such that both factors of `.*` fit 16 bits. The sums may
// wrap in 32 bits: 576 is 64 * 9, and 9 has an inverse, so y is known modulo 2^26, which is enough
// when the weights prove that |y| < 2^25.
//
// The transformed weights are eight times as large. A small layer stores them, and its generic
// spells the formula out. A large one keeps its taps and is a plain convolution, whose kernel
// transforms the weights as it goes.

#ifndef QNN_LOWERING_PACKING_WINOGRAD_H
#define QNN_LOWERING_PACKING_WINOGRAD_H

#include "lowering/packing/ProductBuilder.h"

namespace qnn::winograd {

/// The sides of a tile of results, and of the inputs and products that it takes.
constexpr int64_t results = 4, points = 6, taps = 3;
constexpr double inverseOfNine = 0x38e38e39;

/// The stored form takes this from each code, which halves the largest transformed input. Only
/// `middlePoint` notices, by 36 times as much.
constexpr int64_t middleCode = 128, middlePoint = points + 1;
/// To multiply in pairs, the channels must be a multiple of this, and a transformed weight must
/// leave room in 16 bits for a transformed input. The magnitudes in a row of Bt add up to 10 at
/// most, so a point's add up to 100, of which at most 68 have one sign.
constexpr int64_t pairedAtOnce = 32;
constexpr int64_t largestWeight(bool pairs, bool keepsTaps) {
  return INT16_MAX - (!pairs ? 0 : keepsTaps ? 68 * 255 : 100 * middleCode);
}

/// Only the last result along an axis needs the last point. So where four does not divide a side,
/// this many tiles can give three results from five points. They still read six inputs, so a whole
/// tile must fit behind them.
inline int64_t shortTilesAlong(int64_t side) {
  return std::min(-side & (results - 1), std::max<int64_t>(side - results, 0) / (results - 1));
}

/// Bt and At, with few operations. Values are integers or vectors of them.
template <typename T>
std::array<T, points> transformInput(const std::array<T, points> &d) {
  T a = d[4] - (d[2] << 2), b = d[3] - (d[1] << 2), c = d[4] - d[2], e = (d[3] - d[1]) << 1;
  return {((d[0] - d[2]) << 2) + c, a + b, a - b, c + e, c - e, d[5] - d[3] - (e << 1)};
}
template <typename T>
std::array<T, results> transformOutput(const std::array<T, points> &m) {
  T a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], e = m[3] - m[4];
  return {m[0] + a + c, b + (e << 1), a + (c << 2), b + (((e << 1) + m[5]) << 2)};
}

/// G, without the factors of its rows, which `restoreFactors` applies to the sums instead.
template <typename T>
std::array<T, points> transformTaps(const std::array<T, taps> &w) {
  T a = w[0] + w[2], b = w[0] + (w[2] << 2), c = w[1] + w[1];
  return {w[0], a + w[1], a - w[1], b + c, b - c, w[2]};
}
template <typename T>
std::array<T, points> restoreFactors(const std::array<T, points> &m) {
  auto six = [](T x) { return (x + x + x) << 1; };
  return {six(m[0]), -(m[1] << 2), -(m[2] << 2), m[3], m[4], six(m[5])};
}

/// Applies a transform to the columns of a 6x6 grid, and then gives `use` each transformed row.
template <typename Transform, typename Use>
void transformGrid(function_ref<Scalar(int64_t, int64_t)> cell, Transform transform, Use use) {
  auto six = [](auto get) {
    return std::array<Scalar, points>{get(0), get(1), get(2), get(3), get(4), get(5)};
  };
  auto columns = llvm::map_to_vector<points>(llvm::seq(points), [&](int64_t x) {
    return transform(six([&](int64_t y) { return cell(y, x); }));
  });
  for (int64_t y : llvm::seq<int64_t>(columns[0].size()))
    use(y, transform(six([&](int64_t x) { return columns[x][y]; })));
}

/// The matrices of the first two functions, `[6, 6]` and `[4, 6]`, in row-major order.
SmallVector<int32_t> inputMatrix();
SmallVector<int32_t> outputMatrix();

/// The loops of the generic are (n, y, x, o), then the point (i, j), a pair of channels and its
/// half, and the input's cell (p, q). Its inputs are the padded codes, the packed weights, the
/// input matrix twice and the output matrix twice.
constexpr int loops = 10, pairLoop = 6, rowLoop = 8;
/// If there are several, each has whole panels.
struct Groups {
  int64_t count, channels, outputs;
};
SmallVector<AffineMap, 6> inputMaps(int64_t panelWidth, const Groups &groups, MLIRContext *context);
/// Its body.
Scalar term(ArrayRef<Scalar> x);

/// Whether each 6x6 block of packed weights is the transform of some taps.
bool areTransformed(const Constant &packed);

/// Where the taps are kept, the loops are (n, y, x, o), the tap (p, q), and a pair and its half.
constexpr int tapLoops = 8, tapRowLoop = 4;
SmallVector<AffineMap, 6> tapMaps(int64_t panelWidth, MLIRContext *context);
/// Whether packed taps prove that the transformed ones are in range, and the results fit 26 bits.
bool areSmallEnough(const Constant &packedTaps, bool pairs);

/// None unless an ImageStack and a WindowSplit make `op` one.
std::optional<ThreeByThree> viewOf(ConvOp op);

/// The plain sums of a product of unsigned codes and constant, centered weights. Null if the
/// weights are too large to prove it exact.
Value convolve(ProductBuilder &product, ConvOp op);

} // namespace qnn::winograd

#endif // QNN_LOWERING_PACKING_WINOGRAD_H
