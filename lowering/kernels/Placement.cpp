#include "lowering/kernels/Placement.h"

#include "lowering/Attributes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {

MemRefType bufferType(Type element) {
  if (element.getIntOrFloatBitWidth() < 8)
    element = IntegerType::get(element.getContext(), 8);
  return MemRefType::get({ShapedType::kDynamic}, element);
}

View Placement::allocate(ArrayRef<Dim> shape, Value like) {
  AffineMap bytes = mapOf(product(shape) * byteWidth(elementOf(like)), like.getContext());
  return View::dense(
      BufferOp::create(builder, like.getLoc(), bufferType(elementOf(like)), bytes, IntegerAttr()),
      shape);
}

bool Placement::redirect(Value value, const View &view) {
  Operation *op = value.getDefiningOp();
  if (auto transpose = dyn_cast_or_null<TransposeOp>(op))
    return redirect(transpose.getInput(),
                    view.transpose(invertPermutationVector(transpose.getPermutation())));
  if (auto reshape = dyn_cast_or_null<ReshapeOp>(op)) {
    std::optional<View> before = view.reshape(shapeOf(reshape.getInput()));
    return before && redirect(reshape.getInput(), *before);
  }
  const Group *group = grouping.groupOf(op);
  if (!group || group->kind == KernelKind::Serial || op->hasAttr(names::range))
    return false;
  // Only a map can choose the axis that it vectorizes. Scattering floats costs it more than a copy.
  bool canScatter = group->kind == KernelKind::Map && byteWidth(elementOf(value)) <= 2;
  if ((!view.hasUnitStride() && !canScatter) ||
      (group->kind == KernelKind::Assembly && homes.contains(value)))
    return false;
  homes[value].push_back(view);
  return true;
}

View Placement::locate(Value value) {
  Operation *op = value.getDefiningOp();
  if (isView(op)) {
    std::optional<View> view = locate(op->getOperand(0)).through(op);
    return view ? *view : materialize(op->getOperand(0)).through(op).value_or(View());
  }
  if (auto constant = dyn_cast_or_null<ConstantOp>(op)) {
    Value &buffer = weights[constant.getValue()];
    if (!buffer)
      buffer = WeightsOp::create(builder, op->getLoc(), bufferType(elementOf(value)),
                                 constant.getValue(), IntegerAttr());
    return View::dense(buffer, shapeOf(value));
  }
  // Reading with a stride is slow, so such a destination does not serve other readers.
  SmallVector<View, 1> &known = homes[value];
  const View *usable = llvm::find_if(known, [](const View &view) { return view.hasUnitStride(); });
  return usable != known.end() ? *usable : known.emplace_back(allocate(shapeOf(value), value));
}

View Placement::materialize(Value value) {
  if (auto found = denseCopies.find(value); found != denseCopies.end())
    return found->second;
  View view = allocate(shapeOf(value), value);
  if (!redirect(value, view))
    copy(value.getLoc(), locate(value), view);
  return denseCopies[value] = view;
}

View Placement::locateOperand(OpOperand &use) {
  View view = locate(use.get());
  if (use.getOwner()->getParentOp()->hasAttr(names::scheduled))
    return view.isContiguous(1) ? view : materialize(use.get());
  auto product = dyn_cast<linalg::GenericOp>(use.getOwner());
  if (!product || !product->hasAttr(names::tile) || product->hasAttr(names::scheduled) ||
      use.getOperandNumber() > 1)
    return view;
  // A small right-hand side stays cached even if its rows are far apart.
  constexpr int64_t largestUnpacked = 1 << 16;
  Shape packed = shapeOf(product.getInputs()[1]);
  size_t axes = packed.back() == 1 ? 0 : 1;
  if (use.getOperandNumber() == 1)
    axes = qnn::product(ArrayRef(packed).take_back(4)).valueOr(0) > largestUnpacked ? 4 : 2;
  return view.isContiguous(axes) ? view : materialize(use.get());
}

void Placement::copy(Location loc, const View &from, const View &to) {
  if (product(to.sizes) == 0)
    return;
  needed.insert(from.buffer);
  Step &step = schedule.emplace_back(Step{loc});
  step.from = from.broadcast(to.sizes);
  step.to = to;
}

SmallVector<View, 1> Placement::partsOf(Operation *assembly) {
  View whole = locate(assembly->getResult(0));
  if (auto pad = dyn_cast<PadOp>(assembly)) {
    for (auto [axis, size] : llvm::enumerate(shapeOf(pad.getInput())))
      whole = whole.narrow(axis, pad.getLowSizes()[axis], size);
    return {whole};
  }
  size_t axis = cast<ConcatOp>(assembly).getAxis();
  SmallVector<View, 1> parts;
  Dim start;
  for (Value input : assembly->getOperands()) {
    parts.push_back(whole.narrow(axis, start, shapeOf(input)[axis]));
    start = start + parts.back().sizes[axis];
  }
  return parts;
}

void Placement::fillBorders(PadOp op) {
  View rest = locate(op.getResult()), fill = locate(op.getValue());
  for (auto [axis, size] : llvm::enumerate(shapeOf(op.getInput()))) {
    Dim low = op.getLowSizes()[axis];
    View before = rest.narrow(axis, 0, low);
    View after = rest.narrow(axis, size + low, rest.sizes[axis] - size - low);
    if (before.sizes == after.sizes) {
      before.sizes.insert(before.sizes.begin() + axis, 2);
      before.strides.insert(before.strides.begin() + axis, after.offset - before.offset);
    } else {
      copy(op.getLoc(), fill, after);
    }
    copy(op.getLoc(), fill, before);
    rest = rest.narrow(axis, low, size);
  }
}

void Placement::scheduleGroup(const Group &group) {
  Operation *first = group.ops.front();
  if (group.kind == KernelKind::Assembly) {
    for (auto [input, part] : llvm::zip(first->getOpOperands(), partsOf(first)))
      if (!inPlace.contains(&input))
        copy(first->getLoc(), locate(input.get()), part);
    if (auto pad = dyn_cast<PadOp>(first); pad && !pad.getValue().getDefiningOp<EmptyOp>())
      fillBorders(pad);
    return;
  }

  Step step{first->getLoc(), &group};
  for (SmallVector<Operation *> pending(group.ops); !pending.empty();) {
    pending.pop_back_val()->walk([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands()) {
        Operation *producer = use.get().getDefiningOp();
        if (!isa<RankedTensorType>(use.get().getType()) || grouping.groupOf(producer) == &group)
          continue;
        if (grouping.isRecomputed(producer))
          pending.push_back(producer);
        else
          needed.insert(step.reads.try_emplace(&use, locateOperand(use)).first->second.buffer);
      }
    });
  }
  // Threads merge their ranges into memory, which must first hold the initial value.
  for (Operation *op : group.ops) {
    if (!op->hasAttr(names::range))
      continue;
    View all = allocate(Dim(op->getNumResults()), op->getResult(0));
    copy(op->getLoc(), locate(op->getOperands().back()), all);
    for (OpResult result : op->getResults())
      homes[result] = {View{all.buffer, result.getResultNumber(), {}, {}}};
  }
  schedule.push_back(std::move(step));
}

SmallVector<View, 1> Placement::destinations(Value result) const {
  return llvm::filter_to_vector<1>(homes.lookup(result),
                                   [&](const View &view) { return needed.contains(view.buffer); });
}

Placement::Placement(Block &body, const Grouping &grouping, ValueRange inputs, ValueRange outputs,
                     OpBuilder &builder)
    : grouping(grouping), builder(builder) {
  for (auto [argument, buffer] : llvm::zip(body.getArguments(), inputs))
    homes[argument] = {View::dense(buffer, shapeOf(argument))};
  needed.insert_range(outputs);

  // Destinations are handed backwards, so that a concat inside a pad is written in place too.
  MutableArrayRef<OpOperand> results = body.getTerminator()->getOpOperands();
  auto outputView = [&](OpOperand &result) {
    return View::dense(outputs[result.getOperandNumber()], shapeOf(result.get()));
  };
  for (OpOperand &result : results)
    if (redirect(result.get(), outputView(result)))
      inPlace.insert(&result);
  for (const Group &group : llvm::reverse(grouping.groups())) {
    if (group.kind != KernelKind::Assembly)
      continue;
    for (auto [input, part] : llvm::zip(group.ops[0]->getOpOperands(), partsOf(group.ops[0])))
      if (redirect(input.get(), part))
        inPlace.insert(&input);
  }

  for (const Group &group : grouping.groups())
    scheduleGroup(group);
  for (OpOperand &result : results)
    if (!inPlace.contains(&result))
      copy(result.get().getLoc(), locate(result.get()), outputView(result));
}

} // namespace qnn
