// A product with one row, whose time goes into reading the weights. Each position of the sum has a
// line of a wide panel. The kernel lists the codes that are not zero, reads only their lines, and
// interleaves those in registers for the instruction.

#include "lowering/vector/Panels.h"
#include "lowering/vector/Strided.h"

namespace qnn {
namespace {

class LoneRowKernel {
public:
  LoneRowKernel(Emitter &emitter, Nest &nest)
      : e(emitter), b(emitter.b), nest(nest), length(nest.sizes.end()[-2].value()),
        width(shapeOf(nest.anchor->op.getInputs()[1]).end()[-2].value()), lanes(e.target.lanes()),
        parts(e.target.hasVnni() ? 1 : 2), space(emitter), sums(space.take(b.getI32Type(), width)),
        codes(space.take(b.getI8Type(), parts * length + run)),
        lines(space.take(b.getI32Type(), parts * length + 2 * run)) {}

  Work emit() {
    e.start(nest, nest.rank - 1, vectorLanes);
    Dim panels = nest.sizes[nest.rank - 1].ceilDiv(width);
    Value entries = listNonZeros();
    Dim tasks = forUnits(e, panels, length * width / lanes / 2, [&](Value panel) {
      multiply(panel, entries);
      finish(panel);
    });
    return {tasks, space.bytes};
  }

private:
  /// The lines of so many entries go by side by side.
  static constexpr int64_t run = 8;

  /// Gives the number of entries.
  Value listNonZeros() {
    // Without VNNI, two products fit 16 bits if their codes are no larger. The rest of a code gets
    // an entry of its own.
    constexpr int64_t largestInPair = 128;
    const Access &lhs = *nest.anchor->inputs[0]->access;
    Cursor row(b, lhs.buffer, e.address(lhs, e.origin()));
    Value end = b.index(0);
    for (int64_t part : llvm::seq(parts)) {
      auto partOf = [&](Scalar code) {
        Scalar low = parts == 1 ? code : code.make<arith::MinUIOp>(code, code.like(largestInPair));
        return part == 0 ? low : code - low;
      };
      auto listPiece = [&](Value first, int64_t size, ValueRange earlier) {
        Scalar isUsed = !(partOf((row + first).load(size)) == 0);
        Scalar mask = e.bitsOf(isUsed);
        return e.forSetBits(
            mask.resize(64, /*isUnsigned=*/true), earlier, [&](Value bit, ValueRange entry) {
              Value position = b.add(first, bit);
              (codes + entry[0]).store(partOf((row + position).load()));
              (lines + entry[0])
                  .store(arith::IndexCastOp::create(b, b.getI32Type(), b.mul(position, width)));
              return SmallVector<Value>{b.add(entry[0], 1)};
            });
      };
      int64_t whole = length / cacheLine * cacheLine;
      end =
          e.loop(b.index(0), b.index(whole), cacheLine, end, [&](Value first, ValueRange earlier) {
            return listPiece(first, cacheLine, earlier);
          })[0];
      if (length > whole)
        end = listPiece(b.index(whole), length - whole, end)[0];
    }
    // Zeros fill the last run, and give it another to fetch.
    (codes + end).store(e.zeros(run, b.getI8Type()));
    (lines + end).store(e.zeros(2 * run, b.getI32Type()));
    return end;
  }

  void multiply(Value panel, Value entries) {
    Cursor weights(b, nest.anchor->inputs[1]->access->buffer,
                   startOfPanel(e, nest, e.origin(), panel));
    e.loop(b.index(0), b.index(width), lanes,
           [&](Value first) { (sums + first).store(e.zeros(lanes, b.getI32Type())); });
    e.loop(b.index(0), entries, run, [&](Value entry) {
      e.loop(b.index(0), b.index(width), cacheLine, [&](Value column) {
        auto places = llvm::map_to_vector(llvm::seq(2 * run), [&](int64_t number) {
          Value start = (lines + b.add(entry, number)).load();
          return weights + column + arith::IndexCastUIOp::create(b, b.getIndexType(), start);
        });
        for (const Cursor &later : ArrayRef(places).drop_front(run))
          later.prefetch();
        for (int64_t first = 0; first < cacheLine; first += quadDepth * lanes)
          addRun(codes + entry, ArrayRef(places).take_front(run), first,
                 sums + b.add(column, first));
      });
    });
  }

  /// Of every 16 columns from `column` on, each of four registers has four.
  void addRun(const Cursor &factors, ArrayRef<Cursor> places, int64_t column, const Cursor &place) {
    auto registers = llvm::map_to_vector(llvm::seq(quadDepth), [&](int64_t number) {
      return Value((place + number * lanes).load(lanes));
    });
    for (int64_t first = 0; first < run; first += quadDepth) {
      auto loaded = llvm::map_to_vector(places.slice(first, quadDepth), [&](const Cursor &line) {
        return Value((line + column).load(quadDepth * lanes));
      });
      Value quad = (factors + first).repeatWord(lanes).recast(8);
      for (auto [sum, weights] : llvm::zip(registers, e.zipFour(loaded, 1))) {
        if (e.target.hasVnni()) {
          sum = e.applyDot(e.target.dot, sum, quad, weights);
          continue;
        }
        Scalar pairs(b, e.applySaturatingDot(quad, weights));
        sum = e.applyDot(e.target.dot, sum, pairs, pairs.like(1));
      }
    }
    for (auto [number, sum] : llvm::enumerate(registers))
      (place + static_cast<int64_t>(number) * lanes).store(sum);
  }

  /// Puts the columns back in order, and applies the ops that follow.
  void finish(Value panel) {
    const Dim &columns = nest.sizes[nest.rank - 1];
    Value strip = e.variable(b.getI32Type(), cacheLine), firstColumn = b.mul(panel, width);
    Value used = b.min(b.sub(b.index(columns), firstColumn), b.index(width));
    e.loop(b.index(0), used, cacheLine, [&](Value column) {
      Value dealt = (sums + column).load(cacheLine);
      Value ordered = e.shuffle(dealt, dealt, cacheLine, [&](int64_t i) {
        auto [group, inGroup] = std::div(i, quadDepth * lanes);
        return (quadDepth * group + inGroup % 16 / 4) * lanes + inGroup / 16 * 4 + inGroup % 4;
      });
      vector::StoreOp::create(b, ordered, strip, b.index(0));
      finishRows(e, nest, {strip, b.add(firstColumn, column), cacheLine, columns}, b.index(1),
                 [&](Value) { return e.origin(); });
    });
  }

  Emitter &e;
  IndexBuilder &b;
  Nest &nest;
  /// `parts` is how many entries a code may take.
  int64_t length, width, lanes, parts;
  ScratchSpace space;
  Cursor sums, codes, lines;
};

} // namespace

Work emitLoneRowKernel(Emitter &emitter, Nest &nest) {
  nest.coalesce(~Loops{0});
  return LoneRowKernel(emitter, nest).emit();
}

} // namespace qnn
