#include "lowering/vector/screen/ScreenedBlock.h"

namespace qnn {
namespace {

/// One row meets the whole panel, so each weight is used once and needs no register.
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
void multiplyRuns(Emitter &e, const ScreenedBlock &block, const ScreenedPanel &panel,
                  int64_t columns, bool fetchesInPassing) {
  IndexBuilder &b = e.b;
  auto addPiece = [&](Value piece, Value first, SmallVector<Value> sums) {
    Value record = e.view(block.records, b.mul(piece, gradedBytes), b.getI8Type());
    Value stretch = e.view(panel.weights, b.mul(first, screenedStrip), b.getI8Type());
    // The position to fetch travels through the loops behind the sums.
    sums.push_back(b.index(longestStretch * screenedStrip));
    for (size_t grade : llvm::seq(runOfGrade.size())) {
      Scalar mask(b, memref::LoadOp::create(b, e.view(record, b.index(0), b.getI64Type()),
                                            b.index(static_cast<int64_t>(grade))));
      sums = e.forSetBits(mask, sums, [&](Value quad, ValueRange carried) {
        int64_t bytes = fetchesInPassing ? runOfGrade[grade] * quadDepth * screenedStrip : 0;
        for (int64_t line = 0; line < bytes; line += cacheLine)
          e.prefetch(stretch, b.add(carried.back(), line));
        Value position = b.mul(quad, quadDepth);
        SmallVector<Value> updated = addRun(
            e, grade, e.view(record, b.add(position, gradedCodesAt), b.getI32Type()),
            e.view(stretch, b.mul(position, screenedStrip), b.getI8Type()), carried.drop_back());
        updated.push_back(b.add(carried.back(), bytes));
        return updated;
      });
    }
    sums.pop_back();
    return sums;
  };
  multiplyPieces(e, block, panel, columns, !fetchesInPassing, [](Value, Value) {}, addPiece);
}

} // namespace

void multiplyGrades(Emitter &e, const ScreenedBlock &block, const ScreenedPanel &panel,
                    int64_t columns) {
  // A few rows would each have a share to fetch that is too large to wait for at once.
  constexpr int64_t fewRows = 8;
  e.branch(
      e.b.less(block.rows, e.b.index(fewRows)),
      [&] { multiplyRuns(e, block, panel, columns, /*fetchesInPassing=*/true); },
      [&] { multiplyRuns(e, block, panel, columns, /*fetchesInPassing=*/false); });
}

} // namespace qnn
