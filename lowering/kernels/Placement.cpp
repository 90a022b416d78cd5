#include "lowering/kernels/Placement.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace qnn {

View Placement::allocate(ArrayRef<Dim> shape, Value like) {
  AffineMap bytes = mapOf(product(shape) * byteWidth(elementOf(like)), like.getContext());
  OpBuilder builder = stepsOf(like.getParentBlock());
  return View::dense(
      exec::BufferOp::create(builder, like.getLoc(), exec::bufferType(elementOf(like)), bytes),
      shape);
}

bool Placement::redirect(Value value, View view, int segment) {
  Operation *op = value.getDefiningOp();
  for (; isa_and_nonnull<TransposeOp, ReshapeOp>(op); op = value.getDefiningOp()) {
    value = op->getOperand(0);
    auto transpose = dyn_cast<TransposeOp>(op);
    std::optional<View> before =
        transpose ? view.transpose(invertPermutationVector(transpose.getPermutation()))
                  : view.reshape(shapeOf(value));
    if (!before)
      return false;
    view = *before;
  }
  const Group *group = grouping.groupOf(op);
  if (!group || exec::isRange(op) || segments.of(op) != segment)
    return false;
  // Only a map can choose the axis that it vectorizes. Scattering floats costs it more than a copy.
  bool canScatter = group->kind == KernelKind::Map && byteWidth(elementOf(value)) <= 2;
  bool hasOneHome =
      group->isAssembly() || group->kind == KernelKind::Cache || group->kind == KernelKind::Serial;
  if ((!view.hasUnitStride() && !canScatter) || (hasOneHome && homes.contains(value)))
    return false;
  homes[value].push_back(view);
  return true;
}

View Placement::locate(Value value) {
  SmallVector<Operation *> chain;
  for (; isView(value.getDefiningOp()) && !views.contains(value);
       value = chain.back()->getOperand(0))
    chain.push_back(value.getDefiningOp());
  View view = views.contains(value) ? views.at(value) : locateSource(value);
  for (Operation *op : llvm::reverse(chain)) {
    std::optional<View> next = view.through(op);
    view = next ? *next : materialize(op->getOperand(0)).through(op).value_or(View());
    views[op->getResult(0)] = view;
  }
  return view;
}

View Placement::locateSource(Value value) {
  if (auto constant = value.getDefiningOp<ConstantOp>()) {
    Value &buffer = weights[constant.getValue()];
    OpBuilder builder = stepsOf(body);
    if (!buffer)
      buffer = exec::WeightsOp::create(builder, value.getLoc(), exec::bufferType(elementOf(value)),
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
  // The copy stands in the value's own block, so that a loop does not repeat it.
  Operation *op = value.getDefiningOp();
  if (!op || !redirect(value, view, segments.of(op)))
    copy(value.getParentBlock(), value.getLoc(), locate(value), view);
  return denseCopies[value] = view;
}

/// How many of its last axes an op of PackedOps.td reads as one run of memory.
static size_t contiguousAxes(OpOperand &use) {
  int64_t rank = rankOf(use.get());
  if (isa<exec::BlockProductOp>(use.getOwner()))
    return rank;
  return rank == 5 ? 2 : rank == 4 ? 1 : 0;
}

/// A product's kernel cannot choose the axis of its lanes, and would load such an operand one by
/// one.
static bool liesAcrossLanes(const View &view) {
  constexpr int64_t longestShuffledStride = 4;
  auto isRepeated = [&](size_t axis) { return view.strides[axis] == 0 && view.sizes[axis] != 1; };
  return !view.sizes.empty() && view.sizes.back().valueOr(vectorLanes) >= vectorLanes &&
         view.strides.back().valueOr(INT64_MAX) > longestShuffledStride &&
         llvm::none_of(llvm::seq(view.sizes.size()), isRepeated);
}

View Placement::locateOperand(OpOperand &use, const Group &group) {
  View view = locate(use.get());
  if (exec::packedKindOf(use.getOwner()))
    return view.isContiguous(contiguousAxes(use)) ? view : materialize(use.get());
  if (exec::hasForm(use.getOwner()->getParentOp(), exec::ProductForm::Scheduled))
    return view.isContiguous(1) ? view : materialize(use.get());
  auto product = dyn_cast<linalg::GenericOp>(use.getOwner());
  if (!product)
    return view;
  if (!exec::productNote.of(product))
    return group.kind == KernelKind::MatMul && liesAcrossLanes(view) ? materialize(use.get())
                                                                     : view;
  if (exec::hasForm(product, exec::ProductForm::Scheduled) || use.getOperandNumber() > 1)
    return view;
  // A small right-hand side stays cached even if its rows are far apart.
  constexpr int64_t largestUnpacked = 1 << 16;
  Shape packed = shapeOf(product.getInputs()[1]);
  size_t axes = packed.back() == 1 && !exec::hasForm(product, exec::ProductForm::LoneRow) ? 0 : 1;
  if (use.getOperandNumber() == 1 && !exec::hasForm(product, exec::ProductForm::Panels))
    axes = packed.size();
  else if (use.getOperandNumber() == 1)
    axes = qnn::product(ArrayRef(packed).take_back(4)).valueOr(0) > largestUnpacked ? 4 : 2;
  return view.isContiguous(axes) ? view : materialize(use.get());
}

void Placement::copy(Block *block, Location loc, const View &from, const View &to) {
  if (product(to.sizes) == 0)
    return;
  needed.insert(from.buffer);
  OpBuilder builder = stepsOf(block);
  Launch &launch = all.emplace_back(Launch{exec::DispatchOp::create(builder, loc)});
  launch.from = from.broadcast(to.sizes);
  launch.to = to;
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
      copy(op->getBlock(), op.getLoc(), fill, after);
    }
    copy(op->getBlock(), op.getLoc(), fill, before);
    rest = rest.narrow(axis, low, size);
  }
}

void Placement::placeAssembly(Operation *op) {
  for (auto [input, part] : llvm::zip(op->getOpOperands(), partsOf(op)))
    if (!inPlace.contains(&input))
      copy(op->getBlock(), op->getLoc(), locate(input.get()), part);
  if (auto pad = dyn_cast<PadOp>(op); pad && !pad.getValue().getDefiningOp<exec::EmptyOp>())
    fillBorders(pad);
}

void Placement::placeKernel(const Group &group) {
  Launch launch{nullptr, &group};
  if (auto start = dyn_cast<exec::LayOutOp>(group.ops.front()); start && start->hasOneUse()) {
    if (auto rest = dyn_cast<exec::OverwriteOp>(*start->user_begin())) {
      View cache = locate(rest.getResult());
      homes[start.getResult()] = {cache};
    }
  }
  for (SmallVector<Operation *> pending(group.ops); !pending.empty();) {
    pending.pop_back_val()->walk([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands()) {
        Operation *producer = use.get().getDefiningOp();
        if (!isa<RankedTensorType>(use.get().getType()) || grouping.groupOf(producer) == &group)
          continue;
        if (grouping.isRecomputed(producer))
          pending.push_back(producer);
        else
          needed.insert(
              launch.reads.try_emplace(&use, locateOperand(use, group)).first->second.buffer);
      }
    });
  }
  // Threads merge their ranges into memory, which must first hold the initial value.
  for (Operation *op : group.ops) {
    if (!exec::isRange(op))
      continue;
    View ends = allocate(Dim(op->getNumResults()), op->getResult(0));
    copy(op->getBlock(), op->getLoc(), locate(op->getOperands().back()), ends);
    for (OpResult result : op->getResults())
      homes[result] = {View{ends.buffer, result.getResultNumber(), {}, {}}};
  }
  OpBuilder builder = stepsOf(group.ops.front()->getBlock());
  launch.dispatch = exec::DispatchOp::create(builder, group.ops.front()->getLoc());
  all.push_back(std::move(launch));
}

SmallVector<View, 1> Placement::destinations(Value result) const {
  return llvm::filter_to_vector<1>(homes.lookup(result),
                                   [&](const View &view) { return needed.contains(view.buffer); });
}

void Placement::placeBlock(Block &block, Block &steps, ArrayRef<Handover> handovers) {
  programBlocks[&block] = &steps;
  // Destinations are handed backwards, so that a concat inside a pad is written in place too.
  int last = segments.of(block.getTerminator());
  for (const Handover &handover : handovers) {
    needed.insert(handover.view.buffer);
    if (redirect(handover.operand->get(), handover.view, last))
      inPlace.insert(handover.operand);
  }
  for (Operation &op : llvm::reverse(block))
    if (isa<ConcatOp, PadOp>(op))
      for (auto [input, part] : llvm::zip(op.getOpOperands(), partsOf(&op)))
        if (redirect(input.get(), part, segments.of(&op)))
          inPlace.insert(&input);

  auto beginSegment = [&](int segment) {
    OpBuilder builder = stepsOf(&block);
    for (Operation *op : segments.sizeOpsAt(segment))
      builder.clone(*op);
    for (const Handover &handover : segment == last ? handovers : ArrayRef<Handover>()) {
      Location loc = handover.operand->get().getLoc();
      if (handover.delivers)
        exec::DeliverOp::create(builder, loc, handover.view.buffer);
      if (handover.room)
        exec::GrowOp::create(builder, loc, handover.view.buffer,
                             mapOf(*handover.room, loc.getContext()));
    }
  };
  beginSegment(segments.of(&block.front()));
  for (Operation &op : block) {
    const Group *group = grouping.groupOf(&op);
    if (endsSegment(&op)) {
      placeControl(&op);
      beginSegment(segments.of(op.getNextNode()));
    } else if (group && group->isAssembly()) {
      placeAssembly(&op);
    } else if (group && group->ops.front() == &op) {
      placeKernel(*group);
    }
  }
  for (const Handover &handover : handovers)
    if (Value value = handover.operand->get(); !inPlace.contains(handover.operand))
      copy(&block, value.getLoc(), locate(value), handover.view);
}

Placement::Placement(func::FuncOp model, const Segments &segments, const Grouping &grouping,
                     exec::ProgramOp program)
    : segments(segments), grouping(grouping), program(program), body(&model.front()) {
  ArrayRef<BlockArgument> ports = program.getBody()->getArguments();
  for (auto [argument, buffer] : llvm::zip(body->getArguments(), ports))
    homes[argument] = {View::dense(buffer, shapeOf(argument))};
  SmallVector<Handover, 0> outputs;
  for (auto [result, buffer] :
       llvm::zip(body->getTerminator()->getOpOperands(), ports.drop_front(model.getNumArguments())))
    outputs.push_back({&result, View::dense(buffer, shapeOf(result.get())), std::nullopt,
                       !segments.isKnownAtStart(result.get())});
  programBlocks[body] = program.getBody();
  keepCaches();
  placeBlock(*body, *program.getBody(), outputs);
}

} // namespace qnn
