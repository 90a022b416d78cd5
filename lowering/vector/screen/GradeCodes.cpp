#include "lowering/vector/screen/ScreenedBlock.h"

namespace qnn {
namespace {

/// The codes whose quads make a byte of each mask.
constexpr int64_t gradedAtOnce = 8 * quadDepth;

class CodeGrader {
public:
  CodeGrader(Emitter &emitter, const ScreenedBlock &block)
      : e(emitter), b(emitter.b), block(block), rowLength(block.rowLength(b)) {}

  void emit() {
    Value hasBase = findBase();
    // Half of the base is small enough to be multiplied whole.
    e.storeIndex(b.index(2), block.state, b.index(ScreenedBlock::baseFactor));
    block.forStretches(e, {}, [&](Value firstPiece, Value first, Value length, ValueRange) {
      auto codesOf = [&](Value row, Value position) {
        return Scalar(b, e.load(block.codes, b.add(b.add(b.mul(row, rowLength), first), position),
                                gradedAtOnce));
      };
      testRuns(firstPiece, length,
               [&](Value position) { return codesOf(b.index(0), position).shiftRightUnsigned(1); });
      e.loop(b.index(1), block.rows, [&](Value row) {
        testRuns(b.add(firstPiece, row), length, [&](Value position) {
          return codesOf(row, position) - codesOf(b.index(0), position);
        });
      });
      e.loop(firstPiece, b.add(firstPiece, block.rows),
             [&](Value piece) { chooseRuns(piece, length); });
      e.branch(!Scalar(b, hasBase), [&] {
        vector::StoreOp::create(b, e.zeros(gradedCodesAt, b.getI8Type()), block.records,
                                b.mul(firstPiece, gradedBytes));
      });
      return SmallVector<Value>();
    });
  }

private:
  /// Leaves zeros, and gives false, if the base would save less than its own row costs.
  Value findBase() {
    // By so much in all must the rows' codes shrink at each position.
    constexpr int64_t costOfRow = 320;
    Scalar lanes(b, e.counting(gradedAtOnce, b.getI8Type()));
    auto findLeast = [&](Value position, ValueRange total) {
      auto lower = [&](Value row, ValueRange least) {
        Value codes = e.load(block.codes, b.add(b.mul(row, rowLength), position), gradedAtOnce);
        return SmallVector<Value>{lanes.make<arith::MinUIOp>(least[0], codes)};
      };
      Scalar least(b, e.loop(b.index(1), block.rows, 1, Value(lanes.like(255)), lower)[0]);
      Value count = arith::IndexCastOp::create(
          b, b.getI8Type(), b.min(b.sub(block.length, position), b.index(gradedAtOnce)));
      least = (lanes < Scalar(b, e.splat(count, gradedAtOnce))).select(least & 254, least.like(0));
      vector::StoreOp::create(b, least, block.codes, position);
      return SmallVector<Value>{b.add(total[0], sumOf(least.resize(16, /*isUnsigned=*/true)))};
    };
    Value total = e.loop(b.index(0), block.length, gradedAtOnce, b.index(0), findLeast)[0];
    Value pays = b.less(b.mul(block.length, costOfRow), b.mul(total, b.add(block.rows, -1)));
    e.loop(b.index(0), b.select(pays, b.index(0), block.length), gradedAtOnce, [&](Value position) {
      vector::StoreOp::create(b, lanes.like(0), block.codes, position);
    });
    return pays;
  }

  /// Writes a piece's codes, and for each length of run a mask of the quads whose run fits.
  void testRuns(Value piece, Value length, function_ref<Scalar(Value)> codesAt) {
    Value record = e.view(block.records, b.mul(piece, gradedBytes), b.getI8Type());
    Value steps = b.ceilDiv(length, gradedAtOnce);
    e.loop(b.index(0), steps, [&](Value step) {
      Value position = b.mul(step, gradedAtOnce);
      Scalar codes = codesAt(position);
      vector::StoreOp::create(b, codes, record, b.add(position, gradedCodesAt));
      Scalar sums(b, e.applySaturatingDot(codes, codes.like(1)));
      for (int64_t grade : {2, 1, 0}) {
        if (int64_t quads = runOfGrade[grade]; quads > 1)
          sums = sums + e.shuffle(sums, sums, gradedAtOnce / 2,
                                  [&](int64_t lane) { return lane ^ quads; });
        Scalar excess = sums.make<arith::MaxUIOp>(sums, sums.like(mostInLane)) - mostInLane;
        vector::StoreOp::create(b, (excess.recast(32) == 0).recast(8), record,
                                b.add(step, 8 * grade));
      }
    });
  }

  /// Gives each quad to the first grade that can take it.
  void chooseRuns(Value piece, Value length) {
    Value masks = e.view(block.records, b.mul(piece, gradedBytes), b.getI64Type());
    Scalar quads(b,
                 arith::IndexCastOp::create(b, b.getI64Type(), b.div(length, b.index(quadDepth))));
    Scalar left = quads.make<arith::ShRUIOp>(quads.like(-1), quads.like(64) - quads);
    for (auto [grade, run] : llvm::enumerate(runOfGrade)) {
      Value position = b.index(static_cast<int64_t>(grade));
      Scalar firsts = left;
      if (grade + 1 < runOfGrade.size()) {
        uint64_t whole = (uint64_t{1} << run) - 1;
        firsts = Scalar(b, memref::LoadOp::create(b, masks, position)) & left &
                 left.shiftRightUnsigned(static_cast<int>(run - 1)) &
                 left.like(APInt(64, UINT64_MAX / whole));
        left = left ^ firsts * static_cast<double>(whole);
      }
      memref::StoreOp::create(b, firsts, masks, position);
    }
  }

  Emitter &e;
  IndexBuilder &b;
  const ScreenedBlock &block;
  Value rowLength;
};

} // namespace

void gradeCodes(Emitter &e, const ScreenedBlock &block) { CodeGrader(e, block).emit(); }

} // namespace qnn
