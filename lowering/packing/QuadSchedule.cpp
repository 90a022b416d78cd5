#include "lowering/packing/QuadSchedule.h"

#include <cstring>

namespace qnn {
namespace {

/// A narrower panel leaves the rest of each quad at zero.
constexpr int64_t quadSize = widestScheduledPanel * quadDepth;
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
  int32_t origin = 0;
  uint8_t heaviestLane = 0;
  Load load = {};
};

using Lengths = std::array<int64_t, 2>;

struct Panel {
  std::array<std::vector<Quad>, 2> sections;
  int64_t runs = 0;

  /// A quad takes a multiplication and an addition, and widening a run takes a multiplication.
  int64_t cost(const SaturatingDot &dot) const {
    auto quads = static_cast<int64_t>(sections[0].size() + sections[1].size());
    return quads * dot.cost + runs;
  }
};

void addQuads(const Weights &weights, int32_t origin, std::vector<Quad> &quads) {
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
    addQuads(half, origin, quads);
    addQuads(rest, origin, quads);
  } else if (any != 0) {
    Quad &quad = quads.emplace_back();
    llvm::copy(weights, quad.weights.begin());
    quad.origin = origin;
    quad.heaviestLane = *llvm::max_element(load);
    std::memcpy(quad.load.words.data(), load.data(), load.size());
  }
}

/// Packs neighbouring quads into runs, the heaviest first, and fills each run up with empty ones.
Panel formRuns(ArrayRef<Quad> quads, const Lengths &lengths) {
  constexpr size_t neighbours = 256;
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
      llvm::append_range(panel.sections[section], run);
      ++panel.runs;
    }
  }
  return panel;
}

int64_t quadsPerPanel(const Constant &packed) {
  return ShapedType::getNumElements(packed.shape().drop_front().drop_back(2));
}

std::vector<Quad> quadsOf(const Constant &packed, int64_t panel) {
  int64_t count = quadsPerPanel(packed), size = packed.shape().end()[-2] * quadDepth;
  std::vector<Quad> quads;
  quads.reserve(count);
  int64_t next = panel * count * size;
  for (int64_t origin : llvm::seq(count)) {
    Weights weights{};
    for (int64_t i = 0; i < size; ++i)
      weights[i] = static_cast<int16_t>(packed.integer(next++));
    addQuads(weights, static_cast<int32_t>(origin), quads);
  }
  return quads;
}

/// The lengths that suit a few of the panels best. None if all cost too much.
std::optional<Lengths> chooseLengths(const SaturatingDot &dot, const Constant &packed,
                                     double mostQuads) {
  constexpr std::array<Lengths, 6> choices{{{2, 1}, {3, 2}, {4, 2}, {4, 3}, {6, 3}, {8, 4}}};
  std::array<int64_t, choices.size()> costs{};
  int64_t panels = packed.shape().front();
  double budget = 0;
  for (int64_t panel = 0; panel < panels; panel += llvm::divideCeilSigned(panels, 4)) {
    std::vector<Quad> quads = quadsOf(packed, panel);
    double allowed = mostQuads * static_cast<double>(quadsPerPanel(packed));
    if (static_cast<double>(quads.size()) > allowed)
      return std::nullopt;
    budget += allowed * dot.cost;
    for (auto [lengths, cost] : llvm::zip(choices, costs))
      cost += formRuns(quads, lengths).cost(dot);
  }
  const int64_t *lowest = llvm::min_element(costs);
  if (static_cast<double>(*lowest) > budget)
    return std::nullopt;
  return choices[lowest - costs.begin()];
}

} // namespace

std::optional<QuadSchedule> scheduleQuads(GraphBuilder &graph, const SaturatingDot &dot,
                                          const Constant &packed, double mostQuads) {
  std::optional<Lengths> lengths = chooseLengths(dot, packed, mostQuads);
  if (!lengths)
    return std::nullopt;
  int64_t panels = packed.shape().front(), longest = 1;
  int64_t width = packed.shape().end()[-2];
  std::vector<char> weights;
  SmallVector<int64_t, 0> bounds, origins;
  auto append = [&](const Quad &quad) {
    weights.insert(weights.end(), quad.weights.begin(), quad.weights.begin() + width * quadDepth);
    origins.push_back(quad.origin);
  };
  for (int64_t panel = 0; panel < panels; ++panel) {
    bounds.push_back(static_cast<int64_t>(origins.size()));
    Panel formed = formRuns(quadsOf(packed, panel), *lengths);
    for (const std::vector<Quad> &section : formed.sections) {
      llvm::for_each(section, append);
      bounds.push_back(static_cast<int64_t>(origins.size()));
    }
    longest = std::max(longest, bounds.back() - bounds.end()[-3]);
  }
  // Two quads that no panel uses keep the tables from being empty or uniform. Reading from such a
  // table would fold away, and the vectorizer looks for those reads.
  append({});
  append(Quad{{1}});

  auto count = static_cast<int64_t>(origins.size());
  return QuadSchedule{
      *lengths, longest,
      graph.constant(makeNumbers(tensorType({panels, 3}, graph.builder.getI32Type()),
                                 [&](int64_t i) { return static_cast<double>(bounds[i]); })),
      std::move(origins),
      graph.constant(
          makeConstant(tensorType({count, width, quadDepth}, graph.builder.getI8Type()), weights))};
}

} // namespace qnn
