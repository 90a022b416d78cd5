// TOSA's ops that move elements, and resize.

#include "lowering/interop/Importer.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {
namespace {

/// A shape operand with `count` sizes. None after a diagnostic.
std::optional<Shape> shapeOperand(Importer &in, unsigned number, int64_t count) {
  std::optional<Shape> shape = in.sizesIn(in.op->getOperand(number));
  if (shape && static_cast<int64_t>(shape->size()) != count)
    return in.decline("operand " + Twine(number) + " must hold " + Twine(count) + " sizes");
  return shape;
}

Value importTosaPad(Importer &in, ArrayRef<Value> x) {
  std::optional<Shape> pads = shapeOperand(in, 1, 2 * rankOf(x[0]));
  if (!pads)
    return {};
  Shape low, high;
  for (auto [position, pad] : llvm::enumerate(*pads))
    (position % 2 ? high : low).push_back(pad);
  return in.padBy(x[0], in.cast(x[2], elementOf(x[0])), low, high);
}

Value importTosaSlice(Importer &in, ArrayRef<Value> x) {
  std::optional<Shape> starts = shapeOperand(in, 1, rankOf(x[0]));
  std::optional<Shape> shape = starts ? shapeOperand(in, 2, rankOf(x[0])) : std::nullopt;
  if (!shape)
    return {};
  for (auto [start, size, room] : llvm::zip(*starts, *shape, shapeOf(x[0])))
    if (size == -1)
      size = room - start;
  return in.slice(x[0], *starts, SmallVector<int64_t>(shape->size(), 1), *shape);
}

Value importTile(Importer &in, ArrayRef<Value> x) {
  std::optional<Shape> multiples = shapeOperand(in, 1, rankOf(x[0]));
  if (!multiples)
    return {};
  Shape from, spread, shape;
  for (auto [size, times] : llvm::zip(shapeOf(x[0]), *multiples)) {
    if (times.valueOr(1) < 1)
      return in.refuse("its multiples must be positive");
    from.append({1, size});
    spread.append({times, size});
    shape.push_back(size * times);
  }
  return in.reshape(in.broadcast(in.reshape(x[0], from), spread), shape);
}

Value importTosaTranspose(Importer &in, ArrayRef<Value> x) {
  auto order = llvm::to_vector_of<int64_t>(in.attribute<DenseI32ArrayAttr>("perms").asArrayRef());
  if (static_cast<int64_t>(order.size()) != rankOf(x[0]) || !isPermutationVector(order))
    return in.refuse("perms must name each axis once");
  return in.transpose(x[0], order);
}

/// `[N, W]` indices into each of N matrices, as indices into the rows of them all.
Value flatRows(Importer &in, Value matrices, Value indices) {
  if (rankOf(matrices) != 3 || rankOf(indices) != 2)
    return in.refuse("its values must have rank 3, and its indices rank 2");
  Shape shape = shapeOf(matrices);
  if (!in.same(shape[0], shapeOf(indices)[0]))
    return {};
  indices = in.cast(indices, in.builder.getI64Type());
  if (shape[0] == 1)
    return indices;
  return in.plus(indices, in.times(in.positions(shape[0], 0, 2), in.sizeValue(shape[1])));
}

Value stackedRows(Importer &in, Value matrices) {
  Shape shape = shapeOf(matrices);
  return in.reshape(matrices, {shape[0] * shape[1], shape[2]});
}

Value importTosaScatter(Importer &in, ArrayRef<Value> x) {
  Value rows = flatRows(in, x[0], x[1]);
  if (!rows)
    return {};
  Value updates = in.reshapeTo(x[2], {product(shapeOf(rows)), shapeOf(x[0])[2]});
  if (!updates)
    return {};
  Value input = stackedRows(in, x[0]);
  return in.reshape(in.make<ScatterOp>(input.getType(), Combiner::Replace, input,
                                       in.reshape(rows, product(shapeOf(rows))), updates),
                    shapeOf(x[0]));
}

/// Output position `i` samples the input at `(i * step + offset) / unit`.
struct Sampling {
  int64_t unit, step, offset, border;
};

Value resizeAxis(Importer &in, Value x, int64_t axis, Sampling at, bool isNearest) {
  int64_t size = shapeOf(x)[axis].value();
  int64_t count = ((size - 1) * at.unit - at.offset + at.border) / at.step + 1;
  if (count < 1 || count > 1 << 24)
    return in.refuse("its result has a size of " + Twine(count));
  auto rest = [&](int64_t i) { return llvm::mod(i * at.step + at.offset, at.unit); };
  auto neighbours = [&](function_ref<bool(int64_t)> isUpper) {
    Value indices =
        in.constant(makeNumbers(tensorType(Dim(count), in.builder.getI32Type()), [&](int64_t i) {
          int64_t lower = llvm::divideFloorSigned(i * at.step + at.offset, at.unit);
          return static_cast<double>(std::clamp<int64_t>(lower + isUpper(i), 0, size - 1));
        }));
    return in.gather(x, indices, axis);
  };
  if (isNearest)
    return neighbours([&](int64_t i) { return 2 * rest(i) >= at.unit; });
  Type type = in.resultElement();
  auto term = [&](bool isUpper) {
    Shape shape(4 - axis, 1);
    shape[0] = count;
    Value weights = in.constant(makeNumbers(tensorType(shape, type), [&](int64_t i) {
      auto weight = static_cast<double>(isUpper ? rest(i) : at.unit - rest(i));
      return type.isInteger() ? weight : weight / static_cast<double>(at.unit);
    }));
    return in.times(in.cast(neighbours([&](int64_t) { return isUpper; }), type), weights);
  };
  Value lower = term(false);
  return in.plus(lower, term(true));
}

Value importResize(Importer &in, ArrayRef<Value> x) {
  Shape all;
  for (auto [number, count] : {std::pair(1, 4), std::pair(2, 2), std::pair(3, 2)}) {
    std::optional<Shape> part = shapeOperand(in, number, count);
    if (!part)
      return {};
    all.append(*part);
  }
  Shape shape = shapeOf(x[0]);
  auto isPositive = [](const Dim &size) {
    return size.valueOr(0) > 0 && size.value() <= INT32_MAX;
  };
  if (shape.size() != 4 || !isPositive(shape[1]) || !isPositive(shape[2]) ||
      !llvm::all_of(ArrayRef(all).take_front(4), isPositive) ||
      !llvm::all_of(all, [](const Dim &size) { return size.isStatic(); }))
    return in.refuse("it needs positive scales and a static height and width; pin the shapes of "
                     "the inputs");
  bool isNearest =
      in.attribute<tosa::ResizeModeAttr>("mode").getValue() == tosa::ResizeMode::NEAREST_NEIGHBOR;
  Value image = x[0];
  for (int64_t i = 0; i < 2 && image; ++i)
    image = resizeAxis(
        in, image, i + 1,
        {all[2 * i].value(), all[2 * i + 1].value(), all[4 + i].value(), all[6 + i].value()},
        isNearest);
  return image;
}

} // namespace

void addTosaMovementRules(Rules &rules) {
  rules["tosa.concat"] = [](Importer &in, ArrayRef<Value> x) {
    return in.concat(x, in.attribute<IntegerAttr>("axis").getInt());
  };
  rules["tosa.pad"] = importTosaPad;
  rules["tosa.slice"] = importTosaSlice;
  rules["tosa.tile"] = importTile;
  rules["tosa.transpose"] = importTosaTranspose;
  rules["tosa.gather"] = [](Importer &in, ArrayRef<Value> x) {
    Value rows = flatRows(in, x[0], x[1]);
    return rows ? in.gather(stackedRows(in, x[0]), rows, 0) : rows;
  };
  rules["tosa.scatter"] = importTosaScatter;
  rules["tosa.resize"] = importResize;
}

} // namespace qnn
