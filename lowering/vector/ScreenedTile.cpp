#include "lowering/vector/ScreenedTile.h"

#include "lowering/linalg/Scalar.h"

#include <numeric>

namespace qnn {
namespace {

/// How many quads each grade but the last adds in 16 bits.
constexpr std::array<int64_t, 3> runOfGrade{4, 2, 1};
constexpr int64_t wordGrade = runOfGrade.size();
/// The four lists' ends are the fields of one integer.
constexpr int64_t endBits = 16;

/// The largest sum of a lane's codes. 256 * -128 fits 16 bits. So does 128 * 255, but a word that
/// was clamped to a byte must fail.
constexpr int64_t mostUnsigned = 256, mostOfOneSign = 126;

Scalar swapLanes(Scalar vector, int64_t distance) {
  auto lanes = llvm::seq(cast<VectorType>(vector.type()).getNumElements());
  return vector.make<vector::ShuffleOp>(
      vector, vector, llvm::map_to_vector(lanes, [&](int64_t lane) { return lane ^ distance; }));
}

Scalar larger(Scalar x, Scalar y) { return x.make<arith::MaxSIOp>(x, y); }

/// The even or the odd bytes, as words.
Scalar everyOtherByte(Scalar bytes, bool odd, bool isUnsigned) {
  Scalar pairs = bytes.recast(16);
  if (isUnsigned)
    return odd ? pairs.shiftRightUnsigned(8) : pairs & 255;
  return (odd ? pairs : pairs << 8) >> 8;
}

Value unsignedIndex(IndexBuilder &b, Value integer) {
  return arith::IndexCastUIOp::create(b, b.getIndexType(), integer);
}

} // namespace

ScreenedTile::ScreenedTile(Emitter &emitter, Kind kind, Value memory, Value length)
    : e(emitter), b(emitter.b), kind(kind), length(length),
      rowLength(b.mul(b.div(b.add(length, cacheLine - 1), b.index(cacheLine)), cacheLine)),
      chunks(b.div(b.add(length, screenedChunk - 1), b.index(screenedChunk))), bytes(memory),
      listEnds(e.view(memory, b.mul(rowLength, kind.rows), b.getI16Type())),
      lists(e.view(memory, b.add(b.mul(rowLength, kind.rows), sizeof(int64_t)), b.getI16Type())),
      wordsAt(b.add(b.mul(rowLength, kind.rows + 1), cacheLine)) {}

void ScreenedTile::grade(Value working) {
  Value copied = kind.isCentered ? e.view(working, b.index(0), b.getI16Type()) : bytes;
  Value grades = e.view(working, b.mul(rowLength, 2 * kind.rows), b.getI16Type());
  gradeChunks(copied, grades);
  listChunks(grades);
  forGrade(wordGrade, screenedChunk, {}, [&](Value position, ValueRange) {
    widen(copied, position);
    return SmallVector<Value>();
  });
}

/// Leaves each chunk's grade in the first of its eight words in `grades`.
void ScreenedTile::gradeChunks(Value copied, Value grades) {
  int64_t step = e.target.vectorBits / 8;
  Value whole = b.mul(b.div(length, b.index(screenedChunk)), screenedChunk);
  e.loop(b.index(0), whole, step, {}, [&](Value position, ValueRange) {
    SmallVector<Scalar> sums;
    for (int64_t row : llvm::seq(kind.rows)) {
      Scalar codes(b, e.load(copied, positionOf(row, position), step));
      SmallVector<Scalar, 2> magnitudes{codes};
      if (kind.isCentered) {
        codes = codes.clamp(-128, 127).resize(8);
        vector::StoreOp::create(b, codes, bytes, positionOf(row, position));
        Scalar positive = larger(codes, codes.like(0));
        magnitudes = {positive, positive - codes};
      }
      for (Scalar magnitude : magnitudes)
        sums.emplace_back(b, e.applySaturatingDot(magnitude, magnitude.like(1)));
    }
    Scalar failures = sums[0].like(0);
    for (int64_t quads : llvm::reverse(runOfGrade)) {
      for (Scalar &sum : sums)
        sum = quads > 1 ? sum + swapLanes(sum, quads) : sum;
      Scalar largest = std::accumulate(sums.begin() + 1, sums.end(), sums[0], larger);
      failures = failures - (largest > (kind.isCentered ? mostOfOneSign : mostUnsigned)).resize(16);
    }
    for (int64_t distance : {4, 2})
      failures = larger(failures, swapLanes(failures, distance));
    failures = larger(failures, failures.recast(32).shiftRightUnsigned(16).recast(16));
    vector::StoreOp::create(b, failures, grades, b.div(position, b.index(2)));
    return SmallVector<Value>();
  });
  // Only the loop for words can stop within a chunk.
  e.branch(b.less(whole, length), [&] {
    memref::StoreOp::create(b, arith::ConstantIntOp::create(b, wordGrade, 16), grades,
                            b.div(whole, b.index(2)));
  });
}

/// Appends where each chunk begins to the list of its grade, without a branch.
void ScreenedTile::listChunks(Value grades) {
  auto append = [&](Value position, ValueRange carried) {
    Scalar ends(b, carried[0]);
    Scalar grade(b, memref::LoadOp::create(b, grades, b.div(position, b.index(2))));
    Scalar field = grade.resize(64, /*isUnsigned=*/true) * endBits;
    e.storeIndex(position, lists,
                            unsignedIndex(b, (ends >> field).resize(endBits)));
    return SmallVector<Value>{ends + (ends.like(1) << field)};
  };
  constexpr int64_t gradeOfEachField = 0x0003'0002'0001'0000;
  Value empty = arith::IndexCastUIOp::create(b, b.getI64Type(), b.mul(chunks, gradeOfEachField));
  Value ends = e.loop(b.index(0), length, screenedChunk, empty, append)[0];
  vector::StoreOp::create(b, Scalar(b, e.splat(ends, 1)).recast(endBits), listEnds, b.index(0));
}

/// In each quad the even codes come first, as `addWords` parts the weights.
void ScreenedTile::widen(Value copied, Value position) {
  auto order = llvm::map_to_vector(llvm::seq(screenedChunk), [](int64_t i) {
    return i - i % quadDepth + std::array{0, 2, 1, 3}[i % quadDepth];
  });
  for (int64_t row : llvm::seq(kind.rows)) {
    Scalar codes(b, e.load(copied, positionOf(row, position), screenedChunk));
    codes = codes.make<vector::ShuffleOp>(codes, codes, order).resize(16, /*isUnsigned=*/true);
    vector::StoreOp::create(b, codes, e.view(bytes, wordsAt, b.getI16Type()),
                            positionOf(row, position));
  }
}

SmallVector<Value> ScreenedTile::forGrade(int64_t grade, int64_t step, ValueRange carried,
                                          Emitter::LoopBody body) {
  int64_t pieces = screenedChunk / step;
  Value end = b.mul(e.loadIndex(listEnds, b.index(grade)), pieces);
  // A chunk that is not whole is the last of its list.
  if (grade == wordGrade)
    end = b.sub(end, b.div(b.sub(b.mul(chunks, screenedChunk), length), b.index(step)));
  return e.loop(b.mul(chunks, grade * pieces), end, 1, carried,
                [&](Value piece, ValueRange values) {
                  SmallVector<Value> at = b.delinearize(piece, {0, pieces});
                  Value chunk = e.loadIndex(lists, at[0]);
                  return body(b.add(chunk, b.mul(at[1], step)), values);
                });
}

/// Four bytes or two words, repeated to fill a register.
Value ScreenedTile::broadcast(Value buffer, Value position) {
  Scalar codes(b, e.load(buffer, position, 4 / byteWidth(elementOf(buffer))));
  Value lane = vector::ExtractOp::create(b, codes.recast(32), 0);
  return Scalar(b, e.splat(lane, e.target.lanes())).recast(codes.bits());
}

SmallVector<Value> ScreenedTile::loadQuad(Value weights, const Panel &panel, Value position,
                                          int64_t quad) {
  int64_t lanes = e.target.lanes();
  return llvm::map_to_vector(llvm::seq(panel.usedWidth / lanes), [&](int64_t number) {
    int64_t offset = (quad * panel.width + number * lanes) * quadDepth;
    return e.load(weights, b.add(b.mul(position, panel.width), offset), lanes * quadDepth);
  });
}

/// Adds a chunk, `run` quads at a time in 16 bits.
void ScreenedTile::addBytes(ArrayRef<Value> rows, Value weights, const Panel &panel, Value position,
                            int64_t run, MutableArrayRef<Value> sums) {
  SmallVector<Value> narrow(sums.size());
  for (int64_t quad : llvm::seq(screenedChunk / quadDepth)) {
    SmallVector<Value> columns = loadQuad(weights, panel, position, quad);
    size_t next = 0;
    for (Value row : rows) {
      Value codes = broadcast(row, b.add(position, quad * quadDepth));
      for (Value column : columns) {
        Scalar pairs(b, kind.isCentered ? e.applySaturatingDot(column, codes)
                                        : e.applySaturatingDot(codes, column));
        narrow[next] = quad % run == 0 ? pairs : Scalar(b, narrow[next]) + pairs;
        if ((quad + 1) % run == 0)
          sums[next] = e.pin(e.applyDot(e.target.dot, sums[next], narrow[next], pairs.like(1)));
        ++next;
      }
    }
  }
}

/// Adds one quad.
void ScreenedTile::addWords(ArrayRef<Value> rows, Value weights, const Panel &panel, Value position,
                            MutableArrayRef<Value> sums) {
  SmallVector<Value> columns = loadQuad(weights, panel, position, 0);
  for (bool odd : {false, true}) {
    auto wide = llvm::map_to_vector(columns, [&](Value column) -> Value {
      return everyOtherByte({b, column}, odd, /*isUnsigned=*/kind.isCentered);
    });
    Value *sum = sums.begin();
    for (Value row : rows) {
      Value codes = broadcast(row, b.add(position, odd ? 2 : 0));
      for (Value column : wide) {
        *sum = e.pin(e.applyDot(e.target.dot, *sum, codes, column));
        ++sum;
      }
    }
  }
}

SmallVector<Value> ScreenedTile::multiply(int64_t height, const Panel &panel) {
  Value zeros = e.zeros(e.target.lanes(), b.getI32Type());
  Value weights = e.view(panel.buffer, panel.start, b.getI8Type());
  // The position to fetch travels through the loops behind the sums.
  SmallVector<Value> registers(height * panel.usedWidth / e.target.lanes(), zeros);
  registers.push_back(panel.prefetch.offset);
  for (int64_t grade : llvm::seq(wordGrade + 1)) {
    bool isWide = grade == wordGrade;
    auto rows = llvm::map_to_vector(llvm::seq(height), [&](int64_t row) {
      return isWide ? e.view(bytes, b.add(wordsAt, b.mul(rowLength, 2 * row)), b.getI16Type())
                    : e.view(bytes, b.mul(rowLength, row), b.getI8Type());
    });
    int64_t step = isWide ? quadDepth : screenedChunk;
    registers = forGrade(grade, step, registers, [&](Value position, ValueRange carried) {
      SmallVector<Value> sums(carried);
      if (isWide)
        addWords(rows, weights, panel, position, sums);
      else
        addBytes(rows, weights, panel, position, runOfGrade[grade], sums);
      e.prefetch(weights, sums.back());
      sums.back() = b.add(sums.back(), b.mul(panel.prefetch.step, step / quadDepth));
      return sums;
    });
  }
  registers.pop_back();
  return registers;
}

} // namespace qnn
