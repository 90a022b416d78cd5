#include "lowering/linalg/Schedule.h"

#include "lowering/linalg/Tile.h"

#include <cstring>

namespace qnn {
namespace {

constexpr int64_t quadSize = vectorLanes * quadDepth;
using Weights = std::array<int16_t, quadSize>;

/// For each 16-bit lane, a byte with its positive weights' sum and one with its negative ones'.
/// Codes are at most 255, so a lane cannot overflow while both are below 128.
struct Load {
  std::array<uint64_t, quadSize / 8> words{};

  bool tryToAdd(const Load &other) {
    for (auto [own, added] : llvm::zip(words, other.words))
      if ((own + added) & 0x8080808080808080)
        return false;
    for (auto [own, added] : llvm::zip(words, other.words))
      own += added;
    return true;
  }
};

struct Quad {
  std::array<int8_t, quadSize> weights{};
  int32_t offset = 0;
  uint8_t heaviestLane = 0;
  Load load;
};

using Lengths = std::array<int64_t, 2>;

struct Panel {
  std::vector<Quad> quads;
  std::array<int64_t, 2> ends{};
  /// A quad takes one multiplication, and widening a run takes another.
  int64_t multiplications = 0;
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
    quad.heaviestLane = *llvm::max_element(load);
    std::memcpy(quad.load.words.data(), load.data(), load.size());
  }
}

/// Packs neighbouring quads into runs, the heaviest first, and fills each run up with empty ones.
Panel formRuns(ArrayRef<Quad> quads, const Lengths &lengths) {
  constexpr size_t neighbours = 256;
  std::array<std::vector<Quad>, 2> sections;
  Panel panel;
  for (size_t first = 0; first < quads.size(); first += neighbours) {
    auto left =
        llvm::to_vector(llvm::make_pointer_range(quads.drop_front(first).take_front(neighbours)));
    llvm::stable_sort(
        left, [](const Quad *a, const Quad *b) { return a->heaviestLane < b->heaviestLane; });
    while (!left.empty()) {
      Load load;
      SmallVector<Quad, 8> run;
      for (size_t next = left.size(); next-- > 0 && run.size() < static_cast<size_t>(lengths[0]);) {
        if (load.tryToAdd(left[next]->load)) {
          run.push_back(*left[next]);
          left.erase(left.begin() + next);
        }
      }
      size_t section = static_cast<int64_t>(run.size()) > lengths[1] ? 0 : 1;
      run.resize(lengths[section]);
      llvm::append_range(sections[section], run);
      panel.multiplications += lengths[section] + 1;
    }
  }
  for (auto [section, end] : llvm::zip(sections, panel.ends)) {
    llvm::append_range(panel.quads, section);
    end = static_cast<int64_t>(panel.quads.size());
  }
  return panel;
}

std::vector<Quad> quadsOf(const Constant &packed, ArrayRef<int64_t> offsets, int64_t panel) {
  std::vector<Quad> quads;
  int64_t next = panel * static_cast<int64_t>(offsets.size()) * quadSize;
  for (int64_t offset : offsets) {
    Weights weights{};
    for (int16_t &weight : weights)
      weight = static_cast<int16_t>(packed.integer(next++));
    addQuads(weights, static_cast<int32_t>(offset), quads);
  }
  return quads;
}

/// The lengths that suit a few of the panels best.
Lengths chooseLengths(const Constant &packed, ArrayRef<int64_t> offsets) {
  constexpr std::array<Lengths, 6> choices{{{2, 1}, {3, 2}, {4, 2}, {4, 3}, {6, 3}, {8, 4}}};
  std::array<int64_t, choices.size()> costs{};
  int64_t panels = packed.shape().front();
  for (int64_t panel = 0; panel < panels; panel += llvm::divideCeilSigned(panels, 4)) {
    std::vector<Quad> quads = quadsOf(packed, offsets, panel);
    for (auto [lengths, cost] : llvm::zip(choices, costs))
      cost += formRuns(quads, lengths).multiplications;
  }
  return choices[llvm::min_element(costs) - costs.begin()];
}

} // namespace

std::optional<Schedule> scheduleQuads(GraphBuilder &graph, const Constant &packed,
                                      ArrayRef<int64_t> offsets) {
  // Widened, a quad would take two.
  constexpr double mostMultiplications = 1.95;
  int64_t panelCount = packed.shape().front(), slots = 1;
  auto budget =
      static_cast<int64_t>(mostMultiplications * static_cast<double>(packed.size()) / quadSize);
  Lengths lengths = chooseLengths(packed, offsets);
  std::vector<Panel> panels;
  for (int64_t number = 0; number < panelCount; ++number) {
    const Panel &panel = panels.emplace_back(formRuns(quadsOf(packed, offsets, number), lengths));
    slots = std::max(slots, panel.ends.back());
    budget -= panel.multiplications;
    if (budget < 0)
      return std::nullopt;
  }

  Builder &types = graph.builder;
  auto table = [&](ArrayRef<Dim> shape, Type element, auto field) {
    return graph.constant(makeConstant(tensorType(shape, element), [&](char *out) {
      for (auto [number, panel] : llvm::enumerate(panels))
        for (auto [slot, quad] : llvm::enumerate(panel.quads))
          std::memcpy(out + (number * slots + slot) * sizeof(quad.*field), &(quad.*field),
                      sizeof(quad.*field));
    }));
  };
  Value ends =
      graph.constant(makeNumbers(tensorType({panelCount, 2}, types.getI32Type()), [&](int64_t i) {
        return static_cast<double>(panels[i / 2].ends[i % 2]);
      }));
  return Schedule{
      lengths, ends, table({panelCount, slots}, types.getI32Type(), &Quad::offset),
      table({panelCount, slots, vectorLanes, quadDepth}, types.getI8Type(), &Quad::weights)};
}

} // namespace qnn
