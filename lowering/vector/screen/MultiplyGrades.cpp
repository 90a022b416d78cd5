#include "lowering/vector/screen/ScreenedBlock.h"

namespace qnn {
namespace {

/// One row meets the whole strip, so each weight is used once and needs no register.
SmallVector<Value> addRun(Emitter &e, size_t grade, Value codes, Value weights,
                          SmallVector<Value> sums) {
  IndexBuilder &b = e.b;
  int64_t lanes = e.target.lanes();
  auto quads = llvm::map_to_vector(llvm::seq(runOfGrade[grade]), [&](int64_t quad) {
    return Scalar(b, e.splat(memref::LoadOp::create(b, codes, b.index(quad)), lanes));
  });
  SmallVector<SmallVector<Scalar>, 2> runs{quads};
  if (grade + 1 == runOfGrade.size())
    runs = {{quads[0] & 0x00ff00ff}, {quads[0] & ~0x00ff00ff}};
  for (auto [column, sum] : llvm::enumerate(sums)) {
    for (ArrayRef<Scalar> run : runs) {
      Value narrow;
      for (auto [quad, each] : llvm::enumerate(run)) {
        auto position = static_cast<int64_t>(quad * screenedStrip + column * lanes) * quadDepth;
        Scalar pairs(b, e.applySaturatingDot(
                            each.recast(8), e.load(weights, b.index(position), lanes * quadDepth)));
        narrow = narrow ? pairs + Scalar(b, narrow) : pairs;
      }
      sum = e.applyDot(e.target.dot, sum, narrow, Scalar(b, narrow).like(1));
    }
  }
  return sums;
}

/// If it `fetchesInPassing`, each run fetches as much of the next stretch as it reads of this one.
/// It does so in the order of memory, not of the runs, which is a tenth faster.
void multiplyRuns(Emitter &e, const ScreenedBlock &block, const StripOfPanels &strip,
                  int64_t columns, bool fetchesInPassing) {
  IndexBuilder &b = e.b;
  auto addPiece = [&](Value piece, Value first, SmallVector<Value> sums) {
    Value record = e.view(block.records, b.mul(piece, gradedBytes), b.getI8Type());
    Value stretch = e.view(strip.weights, b.mul(first, screenedStrip), b.getI8Type());
    // The sums travel through the loops with the position to fetch and the mask of runs left.
    sums.push_back(b.index(longestStretch * screenedStrip));
    for (size_t grade : llvm::seq(runOfGrade.size())) {
      sums.push_back(memref::LoadOp::create(b, e.view(record, b.index(0), b.getI64Type()),
                                            b.index(static_cast<int64_t>(grade))));
      auto hasMore = [&](ValueRange carried) { return !(Scalar(b, carried.back()) == 0); };
      sums = e.loopWhile(sums, hasMore, [&](ValueRange carried) {
        Scalar mask(b, carried.back());
        Value fetched = carried.end()[-2];
        Value position =
            b.mul(arith::IndexCastOp::create(b, b.getIndexType(),
                                             mask.make<math::CountTrailingZerosOp>(mask)),
                  quadDepth);
        Value weights = e.view(stretch, b.mul(position, screenedStrip), b.getI8Type());
        int64_t bytes = fetchesInPassing ? runOfGrade[grade] * quadDepth * screenedStrip : 0;
        for (int64_t line = 0; line < bytes; line += cacheLine)
          e.prefetch(stretch, b.add(fetched, line));
        SmallVector<Value> updated =
            addRun(e, grade, e.view(record, b.add(position, gradedCodesAt), b.getI32Type()),
                   weights, carried.drop_back(2));
        updated.append({b.add(fetched, bytes), mask & (mask - 1)});
        return updated;
      });
      sums.pop_back();
    }
    sums.pop_back();
    return sums;
  };
  multiplyPieces(e, block, strip, columns, !fetchesInPassing, [](Value, Value) {}, addPiece);
}

} // namespace

void multiplyGrades(Emitter &e, const ScreenedBlock &block, const StripOfPanels &strip,
                    int64_t columns) {
  // A few rows would each have a share to fetch that is too large to wait for at once.
  constexpr int64_t fewRows = 8;
  e.branch(
      e.b.less(block.rows, e.b.index(fewRows)),
      [&] { multiplyRuns(e, block, strip, columns, /*fetchesInPassing=*/true); },
      [&] { multiplyRuns(e, block, strip, columns, /*fetchesInPassing=*/false); });
}

} // namespace qnn
