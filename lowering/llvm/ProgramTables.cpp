#include "lowering/llvm/ProgramTables.h"

#include "lowering/Attributes.h"
#include "lowering/linalg/Scalar.h"
#include "lowering/vector/Indices.h"

namespace qnn {
namespace {

class TableEmitter {
public:
  TableEmitter(func::FuncOp model, ArrayRef<func::FuncOp> kernels)
      : module(model->getParentOfType<ModuleOp>()), model(model), kernels(kernels),
        b(UnknownLoc::get(model.getContext()), [this](unsigned symbol) { return size(symbol); }) {
    for (BufferOp buffer : model.getOps<BufferOp>()) {
      slots.resize(std::max<size_t>(slots.size(), buffer.getSlot().value_or(0) + 1));
      Shape &sizes = slots[buffer.getSlot().value_or(0)];
      if (Dim bytes = dimsOf(buffer.getBytes())[0]; !llvm::is_contained(sizes, bytes))
        sizes.push_back(bytes);
    }
  }

  void emit() {
    emitSteps();
    emitPlan();
    recordWeights();
  }

private:
  Value element(Value array, int64_t position) {
    return LLVM::GEPOp::create(b, array.getType(), b.getI64Type(), array,
                               ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(position)});
  }

  Value size(unsigned symbol) {
    Value loaded = LLVM::LoadOp::create(b, b.getI64Type(), element(plan.getArgument(0), symbol));
    return arith::IndexCastOp::create(b, b.getIndexType(), loaded);
  }

  /// A bound on `expr`, in floating point so that it cannot wrap.
  Scalar magnitude(AffineExpr expr) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary)
      return Scalar(b, arith::IndexCastOp::create(b, b.getI64Type(), b.index(Dim::from(expr))))
          .toFloat(64)
          .abs();
    Scalar lhs = magnitude(binary.getLHS()), rhs = magnitude(binary.getRHS());
    if (binary.getKind() == AffineExprKind::Mul)
      return lhs * rhs;
    return binary.getKind() == AffineExprKind::FloorDiv ? lhs / rhs : lhs + rhs;
  }

  /// The index among the bases, and the offset from it.
  std::pair<int64_t, int64_t> locate(Value buffer) {
    if (auto weights = buffer.getDefiningOp<WeightsOp>())
      return {0, weights.getOffset().value_or(0)};
    if (auto argument = dyn_cast<BlockArgument>(buffer))
      return {1 + argument.getArgNumber(), 0};
    return {1 + model.getNumArguments() + buffer.getDefiningOp<BufferOp>().getSlot().value_or(0),
            0};
  }

  void emitSteps() {
    auto steps = llvm::to_vector(model.getOps<DispatchOp>());
    auto symbols = model->getAttrOfType<ArrayAttr>(names::symbols);
    int64_t inputs = model->getAttrOfType<IntegerAttr>(names::inputs).getInt();
    SmallVector<int64_t> table{inputs, model.getNumArguments() - inputs};
    for (size_t count : {slots.size(), kernels.size(), steps.size(), symbols ? symbols.size() : 0})
      table.push_back(static_cast<int64_t>(count));

    llvm::StringMap<int64_t> numbers;
    for (func::FuncOp kernel : kernels)
      numbers.try_emplace(kernel.getName(), numbers.size());
    SmallVector<Attribute> descriptions;
    for (DispatchOp step : steps) {
      table.append({numbers[step.getKernel()], static_cast<int64_t>(step.getBuffers().size())});
      for (auto [buffer, offset] : llvm::zip(step.getBuffers(), step.getOffsets()))
        table.append({locate(buffer).first, locate(buffer).second + offset});
      NamedAttrList description(step->getAttrOfType<DictionaryAttr>(names::step));
      description.set("kernel", step.getKernelAttr().getAttr());
      descriptions.push_back(description.getDictionary(b.getContext()));
    }
    module->setAttr("qnn.steps", b.getArrayAttr(descriptions));

    b.setInsertionPoint(model);
    LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI64Type(), table.size()), true,
                           LLVM::Linkage::External, "qnn_program", b.getI64TensorAttr(table));
    auto pointer = LLVM::LLVMPointerType::get(b.getContext());
    auto arrayType = LLVM::LLVMArrayType::get(pointer, std::max<size_t>(kernels.size(), 1));
    auto global = LLVM::GlobalOp::create(b, arrayType, true, LLVM::Linkage::External, "qnn_kernels",
                                         Attribute());
    b.createBlock(&global.getInitializerRegion());
    Value array = LLVM::ZeroOp::create(b, arrayType);
    for (func::FuncOp kernel : kernels)
      array = LLVM::InsertValueOp::create(b, array,
                                          LLVM::AddressOfOp::create(b, pointer, kernel.getName()),
                                          ArrayRef<int64_t>{numbers[kernel.getName()]});
    LLVM::ReturnOp::create(b, array);
  }

  void emitPlan() {
    auto pointer = LLVM::LLVMPointerType::get(b.getContext());
    b.setInsertionPoint(model);
    plan =
        func::FuncOp::create(b, "qnn_plan", b.getFunctionType({pointer, pointer}, b.getI32Type()));
    b.setInsertionPointToStart(plan.addEntryBlock());
    int64_t written = 0;
    auto writeLargest = [&](ArrayRef<Dim> dims) {
      Value largest = b.index(0);
      for (const Dim &dim : dims)
        largest = b.max(largest, b.index(dim));
      LLVM::StoreOp::create(b, arith::IndexCastOp::create(b, b.getI64Type(), largest),
                            element(plan.getArgument(1), written++));
    };
    auto workOf = [](func::FuncOp kernel) {
      return dimsOf(kernel->getAttrOfType<AffineMapAttr>(names::work).getValue());
    };
    for (const Shape &slot : slots)
      writeLargest(slot);
    writeLargest(llvm::map_to_vector(kernels, [&](func::FuncOp k) { return workOf(k)[1]; }));
    for (func::FuncOp kernel : kernels)
      writeLargest(workOf(kernel)[0]);

    SmallVector<Attribute> messages;
    auto requirements = llvm::to_vector(model.getOps<RequireOp>());
    for (RequireOp requirement : requirements)
      messages.push_back(requirement.getMessageAttr());
    messages.push_back(b.getStringAttr("a tensor would take more than 2^48 bytes at these sizes"));
    module->setAttr("qnn.requirements", b.getArrayAttr(messages));
    Value failed = b.index(0);
    for (const Shape &slot : slots)
      for (const Dim &bytes : slot)
        if (!bytes.isStatic())
          failed = b.select(magnitude(bytes.toExpr(b.getContext())) > 0x1p48,
                            b.index(static_cast<int64_t>(messages.size())), failed);
    for (auto number = static_cast<int64_t>(requirements.size()); number > 0; --number)
      for (const Dim &dim : dimsOf(requirements[number - 1].getNonNegative()))
        failed = b.select(b.less(b.index(dim), b.index(0)), b.index(number), failed);
    func::ReturnOp::create(b, Value(arith::IndexCastOp::create(b, b.getI32Type(), failed)));
  }

  void recordWeights() {
    SmallVector<Attribute> entries;
    int64_t end = 0;
    for (WeightsOp weights : model.getOps<WeightsOp>()) {
      int64_t offset = locate(weights).second;
      entries.push_back(b.getDictionaryAttr({b.getNamedAttr("offset", b.getI64IntegerAttr(offset)),
                                             b.getNamedAttr("value", weights.getValue())}));
      end = std::max(end, offset + byteSize(cast<RankedTensorType>(weights.getValue().getType())));
    }
    module->setAttr("qnn.weights", b.getArrayAttr(entries));
    module->setAttr("qnn.weight_bytes", b.getI64IntegerAttr(end));
  }

  ModuleOp module;
  func::FuncOp model, plan;
  ArrayRef<func::FuncOp> kernels;
  /// The sizes, in bytes, of the buffers that share each slot.
  SmallVector<Shape> slots;
  IndexBuilder b;
};

} // namespace

LogicalResult emitProgramTables(func::FuncOp model, ArrayRef<func::FuncOp> kernels) {
  for (BufferOp buffer : model.getOps<BufferOp>())
    if (!buffer.getSlot())
      return buffer.emitError("has no slot; run qnn-plan-arena first");
  TableEmitter(model, kernels).emit();
  model.erase();
  return success();
}

} // namespace qnn
