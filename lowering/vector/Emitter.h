// Turns the nodes of a Nest into vector code, at the points that a kernel's loops visit.

#ifndef QNN_LOWERING_VECTOR_EMITTER_H
#define QNN_LOWERING_VECTOR_EMITTER_H

#include "lowering/kernels/Nest.h"
#include "lowering/kernels/Recognize.h"
#include "lowering/linalg/Scalar.h"
#include "lowering/target/Targets.h"
#include "lowering/vector/Indices.h"

#include <map>

namespace qnn {

/// One vector's worth of the loops: a position in each, and how many lanes are inside the domain.
struct Point {
  struct Coordinate {
    /// Null stands for 0.
    Value base;
    int64_t offset = 0;
  };
  SmallVector<Coordinate> at;
  /// 0 if all lanes are, or if only `dynamicCount` knows.
  int64_t count = 0;
  Value dynamicCount = nullptr;

  Point with(int loop, Value base, int64_t offset = 0) const;
  Point moved(int loop, int64_t offset) const;
  bool isPartial() const { return count || dynamicCount; }
};

/// How a kernel's work divides among threads.
struct Work {
  Dim tasks, scratchBytes = 0;
};

class Emitter {
public:
  /// Appends to the body of `routine`.
  Emitter(exec::RoutineOp routine, const Target &target, bool portable);

  /// Loads what no loop changes, and sets up the error code and the ranges.
  void start(Nest &nest, int vectorLoop, int64_t lanes);
  /// Merges the nest's ranges into memory.
  void mergeRanges();
  /// Returns the error code, and spells out the fused multiply-adds that the target lacks.
  void finish();
  /// A size that only this kernel knows. It has one such at most.
  Dim defineSymbol(Value value);
  void fail(Value condition, int64_t code);

  Point origin() const { return {SmallVector<Point::Coordinate>(nest->sizes.size())}; }
  /// `point` with `loops` at the coordinates of a position in their row-major space.
  Point place(Point point, ArrayRef<int> loops, Value position);
  Value address(const Access &access, const Point &point);
  /// The address of a load or gather, without the indices that differ between lanes.
  Value address(const Node &node, const Point &point);

  /// A scalar if `node` is the same in all lanes.
  Value value(const Node *node, const Point &point);
  Value vector(const Node *node, const Point &point);
  void supply(const Node *node, const Point &point, Value value);
  bool varies(const Node *node) const { return node->loops & only(vectorLoop); }
  /// Loads, ahead of the loops inside, what varies only along `fixed`.
  void hoist(const Point &point, Loops fixed);

  /// The body of `reduction` on values of any one shape.
  Value combine(const Reduction &reduction, Value sum, ArrayRef<Value> inputs);
  /// `updated` in the lanes that are inside the domain, and `old` in the others.
  Value blend(const Point &point, Value updated, Value old);
  /// Folds the upper half of the lanes onto the lower until one is left.
  Value foldLanes(const Reduction &reduction, Value sums);

  Value load(Value buffer, Value position, int64_t count);
  /// For buffers of unsigned integers.
  Value loadIndex(Value buffer, Value position);
  void storeIndex(Value index, Value buffer, Value position);
  void store(const Store &store, const Point &point);
  /// Fetches into the second-level cache. The position may lie outside the buffer.
  void prefetch(Value buffer, Value position);
  /// For the instructions that take an address.
  Value pointerTo(Value buffer, Value position);
  void check(size_t number, const Point &point);
  void widenRange(size_t number, const Point &point);
  /// The points go through each op side by side, so that the CPU always has independent work
  /// within reach.
  void computeTogether(const Node *node, ArrayRef<Point> points);
  /// All the stores, checks and ranges, in that way.
  void emitResults(ArrayRef<Point> points);

  Value splat(Value scalar, int64_t count);
  Value zeros(int64_t count, Type element);
  /// 0, 1, 2 and so on.
  Value counting(int64_t count, Type integer);
  /// Of 16 bytes. A negative index gives 0.
  Value shuffleBytes(Value bytes, Value indices);
  /// Lane `i` of `count` is lane `source(i)` of `x` and `y`, end to end.
  Scalar shuffle(Value x, Value y, int64_t count, function_ref<int64_t(int64_t)> source);
  Value slice(Value vector, int64_t begin, int64_t count);
  Value join(ArrayRef<Value> parts);
  /// The columns of a power of two of `rows`, end to end in as many vectors.
  SmallVector<Value> transpose(ArrayRef<Value> rows);
  /// Takes `grain` lanes from `x` and from `y` in turn: from the lower half of each 128 bits, and
  /// from the upper. Each result is one instruction.
  SmallVector<Value> zip(Value x, Value y, int64_t grain);
  /// The same for four vectors, which gives four.
  SmallVector<Value> zipFour(ArrayRef<Value> vectors, int64_t grain);
  /// Transposes each 16 bytes as a square of four by four.
  Value transposeQuads(Value bytes);
  /// The columns of any few rows, in one vector.
  Value interleave(ArrayRef<Value> rows);
  /// Lane `i` of the result is the sum of the lanes of `vectors[i]`, which are integers.
  Value sumEach(ArrayRef<Value> vectors);
  /// The lanes that `mask` chooses, moved to the front. The others are 0.
  Value compress(Value vector, Value mask);
  /// An integer with a bit for each lane.
  Scalar bitsOf(Value mask);
  /// How many lanes of `mask` are set, as an index.
  Value countSet(Value mask);
  /// Adds `dot.depth` products to each lane of one register.
  Value applyDot(const DotInstruction &dot, Value sums, Value lhs, Value rhs);
  /// Two products of bytes in each 16-bit lane, which a QuadSchedule keeps from saturating.
  Value applySaturatingDot(Value codes, Value weights);
  Value fusedMultiplyAdd(Value x, Value y, Value z);
  /// The same register, computed in the order of the pins and the loads around them.
  Value pin(Value vector);
  /// A stack buffer, which LLVM keeps in registers if it can.
  Value variable(Type element, int64_t count = 1);
  /// The elements that begin `offset` bytes into a buffer of bytes.
  Value view(Value bytes, Value offset, Type element);
  /// Calls the module's subroutine `name`. If it has none yet, `body` writes it, from its
  /// parameters alone.
  void call(StringRef name, ValueRange arguments, function_ref<void(ValueRange)> body);

  using LoopBody = function_ref<SmallVector<Value>(Value, ValueRange)>;
  SmallVector<Value> loop(Value begin, Value end, int64_t step, ValueRange carried, LoopBody body);
  void loop(Value begin, Value end, int64_t step, function_ref<void(Value)> body);
  void loop(Value begin, Value end, function_ref<void(Value)> body) { loop(begin, end, 1, body); }
  void branch(Value condition, function_ref<void()> yes, function_ref<void()> no = nullptr);
  SmallVector<Value> loopWhile(ValueRange carried, function_ref<Value(ValueRange)> condition,
                               function_ref<SmallVector<Value>(ValueRange)> body);
  /// Visits the numbers of the bits that are set in `mask`, from the lowest.
  SmallVector<Value> forSetBits(Scalar mask, ValueRange carried, LoopBody body);
  /// A branch with results.
  SmallVector<Value> choose(Value condition, function_ref<SmallVector<Value>()> yes,
                            function_ref<SmallVector<Value>()> no);
  /// Visits [begin, end) of the vector loop: whole vectors, and then the rest. `begin` is a
  /// multiple of the lanes, and so is `end` unless it is the loop's size.
  using VectorBody = function_ref<SmallVector<Value>(const Point &, ValueRange)>;
  SmallVector<Value> forVectors(const Point &point, Value begin, Value end, ValueRange carried,
                                VectorBody body);

  IndexBuilder b;
  const Target &target;
  bool portable;
  Value scratch, firstTask, endTask;
  Nest *nest = nullptr;
  int vectorLoop = -1;
  int64_t lanes = 1;

private:
  using Key = std::vector<intptr_t>;
  /// Values made inside a region are forgotten when it ends.
  void scoped(function_ref<void()> body);
  Key keyFor(const void *subject, Loops loops, const Point &point, int variant) const;
  Value remember(Key key, function_ref<Value()> make);
  Value compute(const Node *node, const Point &point);
  Value apply(Operation *op, ValueRange operands);
  /// Null unless `node` is a vector of the upper or the lower words of 64-bit values.
  Value wordOfWide(const Node *node, const Point &point);
  /// The even or the odd lanes of `node`.
  Value everyOtherLane(const Node *node, const Point &point, int64_t parity);
  /// Supplies `node` at all points, if it narrows codes in a way that suits the target's packing.
  bool narrowTogether(const Node *node, ArrayRef<Point> points);
  /// Neighbours in memory go in one store.
  void storeAll(const Store &store, ArrayRef<Point> points);
  /// Makes one store for all `points`, if their lanes take turns in memory.
  bool storeInterleaved(const Store &store, ArrayRef<Point> points);
  Value laneMask(const Point &point);
  /// The position of a lane, which is that of the last one inside the domain if it is outside.
  Value lanePosition(const Point &point, int64_t lane);
  /// Whether a kernel that does little else reads each element of a whole tensor once.
  bool isStreamed(const Access &access) const;
  Value load(const Node *node, const Point &point);
  /// Every `stride`th element from `first` on, picked from whole vectors.
  Value loadEvery(Value buffer, Value first, int64_t stride);
  /// If `node` is a gather that `lookUp` can do, puts its table in registers.
  void loadTable(const Node &node);
  bool isLookedUp(const Node *codes) const;
  /// Supplies such a gather at all points.
  void lookUp(const Node *node, ArrayRef<Point> points);

  exec::RoutineOp routine;
  DenseMap<unsigned, Value> symbols;
  std::map<Key, Value> memo;
  std::vector<Key> remembered;
  Value errorCode;
  SmallVector<Value> rangeSums;
  DenseMap<const Node *, SmallVector<Value>> tables;
};

/// Whether elements so far apart are sorted faster by shuffles than one by one.
bool isShuffled(const Dim &stride, Type element);

/// Chooses among the kernels below.
Work emitNest(Emitter &emitter, Nest &nest);
Work emitChainKernel(Emitter &emitter, Block &chain);
Work emitMapKernel(Emitter &emitter, Nest &nest);
/// None unless `nest`, coalesced, is a copy that transposes blocks of a useful size.
std::optional<Work> emitTransposeKernel(Emitter &e, Nest &nest);
/// None unless `nest`, coalesced, is elementwise, and reads along another loop than it writes.
std::optional<Work> emitCrossingKernel(Emitter &e, Nest &nest);
/// None unless `nest`, coalesced, is a depthwise convolution of codes with a small window.
std::optional<Work> emitDepthwiseKernel(Emitter &e, Nest &nest, const WideDot &form);
Work emitRowKernel(Emitter &emitter, Nest &nest);
/// None unless `nest`, coalesced, reduces many rows of a few elements.
std::optional<Work> emitShortRowKernel(Emitter &e, Nest &nest);
Work emitProductKernel(Emitter &emitter, Nest &nest);
/// None unless the target has AMX, and the product fills enough of its tiles.
std::optional<Work> emitTileKernel(Emitter &emitter, Nest &nest);
Work emitGroupKernel(Emitter &emitter, Nest &nest);
Work emitLoneRowKernel(Emitter &emitter, Nest &nest);
Work emitWinogradKernel(Emitter &emitter, Nest &nest);
Work emitBlockKernel(Emitter &emitter, Nest &nest);
Work emitAttentionKernel(Emitter &emitter, exec::AttendOp op);
Work emitCacheKernel(Emitter &emitter, Operation *op);
Work emitSerialKernel(Emitter &emitter, Operation *op);
Work emitSortKernel(Emitter &e, ArgSortOp op);
Work emitSuppressKernel(Emitter &e, SuppressOp op);

Dim taskCount(const Dim &units, int64_t instructionsPerUnit);
/// The first and the end of those that this call's tasks have.
std::pair<Value, Value> ownUnits(Emitter &emitter, const Dim &units, int64_t instructionsPerUnit);
/// Gives each task enough of the `units` to be worth handing to a thread, and loops over those of
/// this call's tasks. Returns the number of tasks.
Dim forUnits(Emitter &emitter, const Dim &units, int64_t instructionsPerUnit,
             function_ref<void(Value)> body);

} // namespace qnn

#endif // QNN_LOWERING_VECTOR_EMITTER_H
