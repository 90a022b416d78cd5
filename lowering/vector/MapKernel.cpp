// Elementwise kernels, which may start with a small reduction for each result: a pooling window, a
// depthwise convolution or a sum along outer axes.

#include "lowering/kernels/Recognize.h"
#include "lowering/linalg/Scalar.h"
#include "lowering/vector/LineTiles.h"

namespace qnn {
namespace {

/// The short loop whose results fill the gaps between those of `loop`, or -1.
int loopBetween(const Nest &nest, int loop) {
  if (nest.anchor || nest.stores.size() != 1 || loop < 0)
    return -1;
  const Access &to = *nest.stores.front().access;
  for (int inner : nest.liveLoops(0, nest.rank))
    if (to.strides[inner] == 1 && to.strides[loop] == nest.sizes[inner] &&
        isShuffled(to.strides[loop], elementOf(to.buffer)))
      return inner;
  return -1;
}

/// The loop along which vectors waste the fewest lanes and touch memory in the fewest pieces.
int chooseVectorLoop(const Nest &nest, int64_t lanes) {
  // A strided access takes its lanes one by one.
  auto stridedCost = static_cast<double>(lanes);
  auto cells = static_cast<double>(product(ArrayRef(nest.sizes).drop_front(nest.rank)).valueOr(64));
  int best = -1;
  double lowest = std::numeric_limits<double>::infinity();
  for (int loop : nest.liveLoops(0, nest.rank)) {
    double cost = static_cast<double>(nest.cost()) + 2 * cells;
    for (const Node &node : nest.nodes) {
      Dim stride = node.access && node.access->buffer ? node.access->strides[loop] : 0;
      if (stride != 0 && stride != 1)
        cost +=
            (isShuffled(stride, elementOf(node.access->buffer)) ? stridedCost / 2 : stridedCost) *
            (node.access->loops() >> nest.rank ? cells : 1);
    }
    for (const Store &store : nest.stores)
      if (store.access->strides[loop] != 1)
        cost += stridedCost * (loopBetween(nest, loop) < 0 ? 1.5 : 0.5);
    for (const Node &node : nest.nodes)
      if (node.kind == Node::Gather &&
          llvm::any_of(node.operands, [&](Node *x) { return x->loops & only(loop); }))
        cost += 2 * stridedCost;
    // A symbolic size may well be 1 if it is the batch. Entering the loop costs a little too.
    int64_t size = std::max<int64_t>(nest.sizes[loop].valueOr(loop == 0 ? 2 : 64), 1);
    cost =
        (cost * static_cast<double>(llvm::divideCeil(size, lanes)) + 4) / static_cast<double>(size);
    if (cost <= lowest)
      std::tie(best, lowest) = std::pair(loop, cost);
  }
  return best;
}

/// Whether so many lanes of each value take one register, as in a max pool of codes.
bool fitsRegisters(const Nest &nest, int loop, int64_t lanes, const Target &target) {
  auto fits = [&](const Node &node) {
    return !(node.loops & only(loop)) ||
           (node.kind != Node::Gather && node.type.isIntOrFloat() &&
            lanes * std::max(node.type.getIntOrFloatBitWidth(), 8U) <= target.vectorBits);
  };
  auto isInOnePiece = [&](const Access &access) {
    return access.strides[loop] == 0 || access.strides[loop] == 1;
  };
  return llvm::all_of(nest.nodes, fits) && llvm::all_of(nest.accesses, isInOnePiece);
}

class MapKernel {
public:
  MapKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest),
        wideDot(nest.anchor ? matchWideDot(nest.anchor->op) : std::nullopt) {}

  Work emit() {
    nest.coalesce(0);
    if (std::optional<Work> work = emitCrossingKernel(e, nest))
      return *work;
    if (std::optional<Work> work = emitTransposeKernel(e, nest))
      return *work;
    if (std::optional<Work> work = wideDot ? emitDepthwiseKernel(e, nest, *wideDot) : std::nullopt)
      return *work;
    // A tile of sums has to fit the registers, so those vectors are no wider than the target's.
    int64_t lanes = nest.anchor ? std::max<int64_t>(e.target.lanes(), 8) : vectorLanes;
    int loop = chooseVectorLoop(nest, lanes);
    while (nest.anchor && loop >= 0 && nest.sizes[loop].isMultipleOf(2 * lanes) &&
           fitsRegisters(nest, loop, 2 * lanes, e.target))
      lanes *= 2;
    e.start(nest, loop, loop < 0 ? 1 : lanes);
    SmallVector<int> outer = nest.liveLoops(0, nest.rank);
    llvm::erase(outer, loop);
    summed = nest.liveLoops(nest.rank, static_cast<int>(nest.sizes.size()));
    int64_t cells = product(nest.sizesOf(summed)).valueOr(64);
    // Of symbolic sizes, only an image's width or a window's axis is likely to fill a tile.
    bool hasWindow = nest.anchor && nest.anchor->inputs.size() == 2;
    if (nest.anchor && !outer.empty() &&
        (nest.sizes[outer.back()].isStatic() || (outer.size() > 1 && outer.back() > 1) ||
         (hasWindow && outer.back() == 1)))
      chooseTile(outer.pop_back_val(), cells);
    if (int between = loopBetween(nest, loop); between >= 0) {
      llvm::erase(outer, between);
      tiled = between;
      tileWidth = nest.sizes[between].value();
    }
    return emitUnits(outer, cells);
  }

private:
  Work emitUnits(SmallVector<int> outer, int64_t cells) {
    int loop = e.vectorLoop;
    // A long vector loop is cut into chunks, so that threads can share it.
    int64_t perVector =
        (nest.cost() + 2 * cells) * (tiled < 0 ? 1 : nest.sizes[tiled].valueOr(typicalSize / 4));
    int64_t chunk =
        e.lanes * llvm::PowerOf2Ceil(std::max<int64_t>(4096 / std::max<int64_t>(perVector, 1), 16));
    // Scattered results share their cache lines with other units, which should follow soon.
    // Without an anchor, a tile fills the gaps between them.
    if (loop >= 0 && !nest.stores.empty() && nest.stores.front().access->strides[loop] != 1 &&
        (nest.anchor || tiled < 0))
      chunk = std::min(chunk, 4 * e.lanes);
    Dim length = loop < 0 ? 1 : nest.sizes[loop], chunks = length.ceilDiv(chunk);
    int64_t vectors = llvm::divideCeilSigned(std::min(length.at(256), chunk), e.lanes);
    if (product(ArrayRef(nest.sizes).take_front(nest.rank)) == 0)
      return {0};
    // Units follow the order of the results in memory, or threads would share its cache lines.
    auto distance = [&](int l) {
      int64_t stride =
          nest.stores.empty() || l < 0 ? 0 : nest.stores.front().access->strides[l].at(1024);
      return std::abs(stride) * (l == loop ? chunk : 1);
    };
    SmallVector<int> order(outer);
    if (chunks != 1)
      order.push_back(loop);
    llvm::stable_sort(order, [&](int x, int y) { return distance(x) > distance(y); });
    // Finding a unit's place takes longer than a short row, so such a unit takes many rows.
    constexpr int64_t fewestVectors = 16, mostVectors = 512;
    SmallVector<int> inUnit;
    while (!nest.anchor && chunks == 1 && order.size() > 1 && vectors < fewestVectors &&
           nest.sizes[order.back()].valueOr(mostVectors) * vectors < mostVectors) {
      int next = order.pop_back_val();
      vectors *= nest.sizes[next].value();
      inUnit.insert(inUnit.begin(), next);
      llvm::erase(outer, next);
    }
    Shape counts =
        llvm::map_to_vector<4>(order, [&](int l) { return l == loop ? chunks : nest.sizes[l]; });
    return {forUnits(e, product(counts), perVector * vectors + 8, [&](Value unit) {
      Point point = e.origin();
      Value begin = b.index(0);
      for (auto [l, position] : llvm::zip(order, b.delinearize(unit, counts))) {
        if (l != loop)
          point = point.with(l, position);
        else
          begin = b.mul(position, chunk);
      }
      e.hoist(point, std::accumulate(outer.begin(), outer.end(), Loops{0},
                                     [](Loops set, int l) { return set | only(l); }));
      emitUnit(point, inUnit, begin, b.min(b.add(begin, chunk), b.index(length)));
    })};
  }

  /// Neighbouring results share their windows' loads, and their sums hide each other's latency.
  void chooseTile(int loop, int64_t cells) {
    constexpr int64_t mostUnrolled = 200;
    // A float sum waits for its last step, and needs no register for a product.
    int64_t registers = e.target.accumulators * e.target.lanes() /
                        std::min<int64_t>(e.lanes, std::max(e.target.lanes(), 8));
    int64_t most =
        std::max(registers / 3,
                 nest.anchor->sum->type.isF32() ? std::min<int64_t>(registers / 2 + 1, 8) : 0);
    if (cells <= mostUnrolledCells)
      most = std::min(most, mostUnrolled / std::max<int64_t>(cells, 1));
    tiled = loop;
    tileWidth = tileAlongLine(nest.sizes[loop], most);
  }

  void emitUnit(const Point &unit, ArrayRef<int> loops, Value begin, Value end) {
    if (!loops.empty())
      return e.loop(b.index(0), b.index(nest.sizes[loops.front()]), [&](Value position) {
        emitUnit(unit.with(loops.front(), position), loops.drop_front(), begin, end);
      });
    auto emitRow = [&](const Point &row, int64_t width) {
      e.forVectors(row, begin, end, {}, [&](const Point &point, ValueRange) {
        emitTile(point, width);
        return SmallVector<Value>();
      });
    };
    if (int64_t run = runLength(); run > 0) {
      begin = emitRuns(unit, begin, end, run);
      if (nest.sizes[e.vectorLoop].isMultipleOf(run))
        return;
    }
    if (tiled < 0)
      return emitRow(unit, 1);
    // The last tile moves back to end with the loop, and repeats a few results.
    const Dim &size = nest.sizes[tiled];
    withFittingTile(e, size, tileWidth, [&](int64_t width) {
      e.loop(b.index(0), b.index(size.ceilDiv(width)), [&](Value tile) {
        emitRow(unit.with(tiled, b.min(b.mul(tile, width), b.index(size - width))), width);
      });
    });
  }

  /// Codes are narrowed fastest four registers at a time. This is how many lanes, or 0.
  int64_t runLength() const {
    constexpr int64_t mostOps = 24;
    auto narrows = [](const Store &store) {
      return store.value->type.isInteger(8) && isa_and_nonnull<arith::TruncIOp>(store.value->op);
    };
    if (nest.anchor || tiled >= 0 || e.vectorLoop < 0 || !e.target.hasAvx2() ||
        nest.cost() > mostOps || llvm::none_of(nest.stores, narrows))
      return 0;
    const Dim &size = nest.sizes[e.vectorLoop];
    int64_t run = 4 * int64_t{e.target.lanes()};
    if (run > 2 * e.lanes && !size.isMultipleOf(run) && size.isMultipleOf(run / 2))
      run /= 2;
    return size.valueOr(run) < run ? 0 : run;
  }

  /// Returns where the rest begins.
  Value emitRuns(const Point &row, Value begin, Value end, int64_t run) {
    Value wholeEnd = b.roundDown(end, run);
    e.loop(begin, wholeEnd, run, [&](Value position) {
      e.emitResults(llvm::map_to_vector(llvm::seq(run / e.lanes), [&](int64_t number) {
        return row.with(e.vectorLoop, position, number * e.lanes);
      }));
    });
    return wholeEnd;
  }

  void emitTile(const Point &point, int64_t width) {
    auto points =
        llvm::map_to_vector(llvm::seq(width), [&](int64_t i) { return point.moved(tiled, i); });
    if (nest.anchor) {
      auto sums = llvm::map_to_vector(
          points, [&](const Point &p) { return e.vector(nest.anchor->initial, p); });
      for (auto [p, sum] : llvm::zip(points, accumulate(point, summed, sums)))
        e.supply(nest.anchor->sum, p, sum);
    }
    e.emitResults(points);
  }

  SmallVector<Value> accumulate(const Point &point, ArrayRef<int> loops, SmallVector<Value> sums) {
    if (loops.empty()) {
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = addCell(point.moved(tiled, static_cast<int64_t>(i)), sum);
      return sums;
    }
    const Dim &size = nest.sizes[loops.front()];
    if (product(nest.sizesOf(loops)).valueOr(INT64_MAX) > mostUnrolledCells || !size.isStatic())
      return e.loop(b.index(0), b.index(size), 1, sums, [&](Value cell, ValueRange carried) {
        return accumulate(point.with(loops.front(), cell), loops.drop_front(), carried);
      });
    for (int64_t cell = 0; cell < size.value(); ++cell)
      sums = accumulate(point.with(loops.front(), nullptr, cell), loops.drop_front(), sums);
    return sums;
  }

  Value addCell(const Point &point, Value sum) {
    Reduction &anchor = *nest.anchor;
    auto inputs = llvm::map_to_vector(
        anchor.inputs, [&](Node *input) { return input ? e.vector(input, point) : Value(); });
    const DotInstruction &dot = e.target.wideDot;
    int64_t width = e.target.lanes();
    if (!wideDot || dot.depth != 2 || e.lanes < width)
      return e.combine(anchor, sum, inputs);

    // The upper half of each weight is zero, so the second product of each lane adds nothing.
    Value codes = Scalar(b, inputs[0]).resize(32, wideDot->isUnsigned);
    if (wideDot->weightBits == 8)
      inputs[1] = Scalar(b, inputs[1]).resize(8).resize(16).resize(32, /*isUnsigned=*/true);
    SmallVector<Value> parts;
    for (int64_t first = 0; first < e.lanes; first += width) {
      auto halves = [&](Value lanes) -> Value {
        return vector::BitCastOp::create(b, VectorType::get(2 * width, b.getI16Type()),
                                         e.slice(lanes, first, width));
      };
      parts.push_back(
          e.applyDot(dot, e.slice(sum, first, width), halves(codes), halves(inputs[1])));
    }
    return e.join(parts);
  }

  static constexpr int64_t mostUnrolledCells = 27;
  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  std::optional<WideDot> wideDot;
  SmallVector<int> summed;
  int tiled = -1;
  int64_t tileWidth = 1;
};

} // namespace

Work emitMapKernel(Emitter &emitter, Nest &nest) { return MapKernel(emitter, nest).emit(); }

} // namespace qnn
