#include "lowering/vector/LineTiles.h"

namespace qnn {

/// The widths of images tend to be multiples of 7 or of 4.
constexpr int64_t likelyLine = 28;

int64_t tileAlongLine(const Dim &size, int64_t widest) {
  int64_t length = size.valueOr(likelyLine), best = 1;
  auto cost = [&](int64_t width) {
    return llvm::divideCeilSigned(length, width) * (2 * width + 1);
  };
  for (int64_t width = 2; width <= std::min(widest, length); ++width)
    best = cost(width) < cost(best) ? width : best;
  return best;
}

void withFittingTile(Emitter &e, const Dim &size, int64_t width, function_ref<void(int64_t)> body) {
  if (size.isStatic() || width == 1)
    return body(width);
  e.branch(e.b.less(e.b.index(size), e.b.index(width)), [&] { body(1); }, [&] { body(width); });
}

LineTiles::LineTiles(Emitter &emitter, int along, int64_t widestTile)
    : e(emitter), b(emitter.b), nest(*emitter.nest), along(along),
      outer(nest.liveLoops(0, nest.rank - 1)),
      tileWidth(tileAlongLine(nest.sizes[along], widestTile)) {
  llvm::erase(outer, along);
}

Work LineTiles::forVectors(int64_t instructionsPerVector, function_ref<void(Value)> body) {
  // A unit has enough pixels to repay fetching the weights, and few enough that their cache lines
  // are still there for the next vector.
  constexpr int64_t mostChannels = 256;
  int64_t mostPixels = Dim(likelyLine).roundUp(tileWidth).value();
  const Dim &width = nest.sizes[along], &channels = nest.sizes[nest.rank - 1];
  Dim lineCount = product(nest.sizesOf(outer));
  int64_t inLine = std::clamp<int64_t>(width.valueOr(likelyLine), 1, mostPixels);
  int64_t band = llvm::divideCeilSigned(likelyLine, inLine);
  Shape counts{lineCount.ceilDiv(band), width.ceilDiv(mostPixels), channels.ceilDiv(mostChannels)};
  int64_t vectors = band * inLine * std::min(channels.value(), mostChannels) / e.lanes;
  return {forUnits(e, product(counts), vectors * instructionsPerVector, [&](Value unit) {
    SmallVector<Value> at = b.delinearize(unit, counts);
    auto range = [&](Value number, int64_t step, const Dim &size) -> Range {
      return {b.mul(number, step), b.min(b.mul(b.add(number, 1), step), b.index(size))};
    };
    lines = range(at[0], band, lineCount);
    pixels = range(at[1], mostPixels, width);
    Range own = range(at[2], mostChannels, channels);
    e.loop(own.begin, own.end, e.lanes, body);
  })};
}

void LineTiles::forTiles(const Point &channels, function_ref<void(ArrayRef<Point>)> body) {
  e.hoist(channels, only(nest.rank - 1));
  const Dim &size = nest.sizes[along];
  withFittingTile(e, size, tileWidth, [&](int64_t width) {
    e.loop(lines.begin, lines.end, [&](Value line) {
      Point start = e.place(channels, outer, line);
      e.loop(pixels.begin, pixels.end, width, [&](Value pixel) {
        // The last tile moves back to end with the line, and repeats a few results.
        Point first = start.with(along, b.min(pixel, b.index(size - width)));
        body(llvm::map_to_vector(llvm::seq(width),
                                 [&](int64_t i) { return first.moved(along, i); }));
      });
    });
  });
}

} // namespace qnn
