#include "lowering/linalg/Schedule.h"

#include "lowering/linalg/Tile.h"

#include <cstring>

namespace qnn {
namespace {

constexpr int64_t quadSize = vectorLanes * quadDepth;
using Weights = std::array<int16_t, quadSize>;

struct Quad {
  std::array<int8_t, quadSize> weights{};
  int32_t offset = 0;
  /// For each 16-bit lane, a byte with its positive weights' sum and one with its negative ones'.
  /// Codes are at most 255, so a lane cannot overflow while both are below 128.
  std::array<uint64_t, quadSize / 8> load{};

  bool fitsWith(const Quad &other) const {
    uint64_t sums = 0;
    for (size_t word = 0; word < load.size(); ++word)
      sums |= load[word] + other.load[word];
    return (sums & 0x8080808080808080) == 0;
  }
};

void addQuads(const Weights &weights, int32_t offset, std::vector<Quad> &quads) {
  std::array<uint8_t, quadSize> load{};
  int any = 0;
  for (int64_t i = 0; i < quadSize; i += 2) {
    int first = weights[i], second = weights[i + 1];
    int positive = std::max(first, 0) + std::max(second, 0), negative = positive - first - second;
    any |= positive | negative;
    load[i] = static_cast<uint8_t>(positive);
    load[i + 1] = static_cast<uint8_t>(negative);
  }
  if (any >= 128) {
    Weights half{}, rest{};
    for (int64_t i = 0; i < quadSize; ++i) {
      half[i] = static_cast<int16_t>(weights[i] / 2);
      rest[i] = static_cast<int16_t>(weights[i] - half[i]);
    }
    addQuads(half, offset, quads);
    addQuads(rest, offset, quads);
  } else if (any != 0) {
    Quad &quad = quads.emplace_back();
    llvm::copy(weights, quad.weights.begin());
    quad.offset = offset;
    std::memcpy(quad.load.data(), load.data(), load.size());
  }
}

/// Reorders the quads so that each two fit, adding empty ones where no partner is near. Near
/// partners keep the reads of the other operand close to sequential.
std::vector<Quad> pairUp(const std::vector<Quad> &quads) {
  constexpr size_t farthest = 96;
  std::vector<Quad> pairs;
  std::vector<bool> taken(quads.size(), false);
  for (size_t first = 0; first < quads.size(); ++first) {
    if (taken[first])
      continue;
    pairs.push_back(quads[first]);
    pairs.emplace_back();
    for (size_t second = first + 1; second < std::min(quads.size(), first + farthest); ++second) {
      if (!taken[second] && quads[first].fitsWith(quads[second])) {
        taken[second] = true;
        pairs.back() = quads[second];
        break;
      }
    }
  }
  return pairs;
}

} // namespace

std::optional<Schedule> scheduleQuads(GraphBuilder &graph, const Constant &packed,
                                      ArrayRef<int64_t> offsets) {
  // A step is half as fast again as the same work on widened operands.
  constexpr double mostGrowth = 1.35;
  int64_t panelCount = packed.shape().front(), next = 0, slots = 2;
  auto budget = static_cast<int64_t>(mostGrowth * static_cast<double>(packed.size()) / quadSize);
  std::vector<std::vector<Quad>> panels;
  for (int64_t panel = 0; panel < panelCount; ++panel) {
    std::vector<Quad> quads;
    for (int64_t offset : offsets) {
      Weights weights{};
      for (int16_t &weight : weights)
        weight = static_cast<int16_t>(packed.integer(next++));
      addQuads(weights, static_cast<int32_t>(offset), quads);
    }
    auto used = static_cast<int64_t>(panels.emplace_back(pairUp(quads)).size());
    slots = std::max(slots, used);
    budget -= used;
    if (budget < 0)
      return std::nullopt;
  }

  Builder &types = graph.builder;
  auto table = [&](ArrayRef<Dim> shape, Type element, auto field) {
    return graph.constant(makeConstant(tensorType(shape, element), [&](char *out) {
      for (auto [number, panel] : llvm::enumerate(panels))
        for (auto [slot, quad] : llvm::enumerate(panel))
          std::memcpy(out + (number * slots + slot) * sizeof(quad.*field), &(quad.*field),
                      sizeof(quad.*field));
    }));
  };
  Value counts =
      graph.constant(makeNumbers(tensorType(Dim(panelCount), types.getI32Type()), [&](int64_t i) {
        return static_cast<double>(panels[i].size()) / 2;
      }));
  return Schedule{
      counts, table({panelCount, slots / 2, 2}, types.getI32Type(), &Quad::offset),
      table({panelCount, slots / 2, 2, vectorLanes, quadDepth}, types.getI8Type(), &Quad::weights)};
}

} // namespace qnn
