#include "lowering/kernels/Nest.h"
#include "lowering/kernels/Recognize.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

#include <map>

namespace qnn {

#define GEN_PASS_DEF_CHAINKERNELSPASS
#include "lowering/Passes.h.inc"

namespace {

using Steps = SmallVector<exec::DispatchOp, 3>;
using Buffers = llvm::SetVector<Value>;

bool touches(exec::DispatchOp step, const Buffers &buffers) {
  return llvm::any_of(step.getBuffers(), [&](Value buffer) { return buffers.contains(buffer); });
}

/// The binding of `step` that an argument of its kernel stands for.
unsigned bindingOf(Value argument) { return cast<BlockArgument>(argument).getArgNumber(); }

void describe(exec::DispatchOp chain, ArrayRef<exec::DispatchOp> parts) {
  Builder builder(chain.getContext());
  llvm::SetVector<Attribute> nodes;
  Dim products;
  for (exec::DispatchOp part : parts) {
    nodes.insert_range(part.getNodes());
    if (part.getMacs())
      products = products + dimsOf(part.getMacsAttr().getValue())[0];
  }
  chain.setKind(exec::stringifyKernelKind(exec::KernelKind::Chain));
  chain.setNodesAttr(builder.getArrayAttr(nodes.getArrayRef()));
  chain.setErrorsAttr(builder.getArrayAttr({}));
  chain.setMacsAttr(AffineMapAttr::get(mapOf(products, builder.getContext())));
  chain.setIntegerAttr(exec::DispatchOp(parts.front()).getIntegerAttr());
}

class Chainer {
public:
  explicit Chainer(ModuleOp module) : module(module), symbols(module) {}

  void run() {
    Steps all;
    module.walk([&](exec::DispatchOp step) { all.push_back(step); });
    DenseSet<Operation *> replaced;
    for (exec::DispatchOp step : all) {
      if (replaced.contains(step) || !startsChain(step))
        continue;
      Steps parts{step};
      for (exec::KernelKind kind : {exec::KernelKind::Rows, exec::KernelKind::MatMul}) {
        exec::DispatchOp next = firstReader(parts);
        if (!next || !hasKind(next, kind))
          break;
        parts.push_back(next);
      }
      while (parts.size() > 1 && !worksRowByRow(parts))
        parts.pop_back();
      if (parts.size() > 1) {
        replaced.insert_range(parts);
        replace(parts);
      }
    }
    module.walk([&](exec::DispatchOp step) { absorbed.remove(kernelOf(step)); });
    for (exec::KernelOp kernel : absorbed)
      symbols.erase(kernel);
  }

private:
  /// Null once it is vectorized.
  exec::KernelOp kernelOf(exec::DispatchOp step) {
    return symbols.lookup<exec::KernelOp>(step.getKernel());
  }

  bool hasKind(exec::DispatchOp step, exec::KernelKind kind) {
    return kernelOf(step) && kernelOf(step).getKind() == kind;
  }

  /// Only a batch of products keeps its right-hand sides cached while rows go by in blocks, and has
  /// enough blocks for the threads.
  bool startsChain(exec::DispatchOp step) {
    constexpr int64_t fewestBatches = 3;
    if (!hasKind(step, exec::KernelKind::MatMul))
      return false;
    Nest nest(*kernelOf(step).getBody());
    // There is no anchor if the ops that follow ignore the sums, as a multiplier of zero does.
    if (nest.rank < 3 || !nest.anchor || !exec::hasForm(nest.anchor->op, exec::ProductForm::Panels))
      return false;
    const Node *right = nest.anchor->inputs[1];
    if (!right)
      return false;
    Shape batches;
    for (int loop : llvm::seq(nest.rank - 2))
      batches.push_back(right->access->strides[loop] == 0 ? 1 : nest.sizes[loop]);
    return product(batches).valueOr(fewestBatches) >= fewestBatches;
  }

  Buffers writtenBy(ArrayRef<exec::DispatchOp> parts) {
    Buffers buffers;
    for (exec::DispatchOp part : parts)
      for (exec::WriteOp write : kernelOf(part).getOps<exec::WriteOp>())
        buffers.insert(part.getBuffers()[bindingOf(write.getBuffer())]);
    return buffers;
  }

  /// Nothing before this step needs the parts, so they can all wait until then.
  exec::DispatchOp firstReader(ArrayRef<exec::DispatchOp> parts) {
    Buffers written = writtenBy(parts);
    for (Operation *op = parts.back()->getNextNode();
         isa_and_nonnull<exec::DispatchOp, exec::BufferOp, exec::WeightsOp>(op);
         op = op->getNextNode())
      if (auto step = dyn_cast<exec::DispatchOp>(op); step && touches(step, written))
        return step;
    return nullptr;
  }

  /// The buffers through which the parts hand results on.
  Buffers linksOf(ArrayRef<exec::DispatchOp> parts) {
    Buffers links;
    for (size_t later = 1; later < parts.size(); ++later) {
      Buffers written = writtenBy(parts.take_front(later));
      for (Value buffer : exec::DispatchOp(parts[later]).getBuffers())
        if (written.contains(buffer))
          links.insert(buffer);
    }
    return links;
  }

  /// Whether only the parts use their links, and each finds a row's share of a link in one place.
  bool worksRowByRow(ArrayRef<exec::DispatchOp> parts) {
    Buffers links = linksOf(parts);
    for (Value link : links)
      if (!link.getDefiningOp<exec::BufferOp>() ||
          !llvm::all_of(link.getUsers(),
                        [&](Operation *user) { return llvm::is_contained(parts, user); }))
        return false;
    std::optional<Shape> rows;
    for (exec::DispatchOp part : parts) {
      Nest nest(*kernelOf(part).getBody());
      Shape own(ArrayRef(nest.sizes).take_front(std::max(nest.rank - 1, 0)));
      if (own != rows.value_or(own) || !nest.checks.empty() || product(nest.sizes) == 0 ||
          (nest.anchor && !exec::hasForm(nest.anchor->op, exec::ProductForm::Panels)))
        return false;
      rows = own;
      for (const Node &node : nest.nodes)
        if (node.kind == Node::Gather &&
            links.contains(part.getBuffers()[bindingOf(node.access->buffer)]))
          return false;
      for (const Access &access : nest.accesses) {
        if (!access.buffer)
          continue;
        unsigned binding = bindingOf(access.buffer);
        Value buffer = part.getBuffers()[binding];
        if (links.contains(buffer) &&
            (part.getOffsets()[binding] != 0 ||
             !staysInRow(access, own, buffer.getDefiningOp<exec::BufferOp>())))
          return false;
      }
    }
    return true;
  }

  /// If an access steps through a buffer in equal shares, one for each row, then it cannot leave a
  /// share without leaving the buffer at the first row or the last.
  static bool staysInRow(const Access &access, ArrayRef<Dim> rows, exec::BufferOp buffer) {
    std::optional<Dim> span;
    for (size_t loop : llvm::reverse(llvm::seq(rows.size()))) {
      if (rows[loop] == 1)
        continue;
      if (span && access.strides[loop] != *span)
        return false;
      span = access.strides[loop] * rows[loop];
    }
    return span && access.offset == 0 &&
           *span * byteWidth(elementOf(buffer)) == dimsOf(buffer.getBytes())[0];
  }

  exec::KernelOp buildChain(ArrayRef<exec::DispatchOp> parts, const Buffers &links) {
    ImplicitLocOpBuilder b(parts.front()->getLoc(), parts.front()->getContext());
    auto chain = exec::KernelOp::create(b, kernelOf(parts.front()).getSymName().str() + "_chain",
                                        exec::KernelKind::Chain);
    Block *entry = b.createBlock(&chain.getRegion());
    IRMapping copies;
    for (Value link : links)
      b.clone(*link.getDefiningOp(), copies);
    for (exec::DispatchOp part : parts) {
      Block &body = *kernelOf(part).getBody();
      for (auto [argument, buffer] : llvm::zip(body.getArguments(), part.getBuffers()))
        copies.map(argument, links.contains(buffer)
                                 ? copies.lookup(buffer)
                                 : entry->addArgument(buffer.getType(), b.getLoc()));
      b.createBlock(&exec::PartOp::create(b).getRegion());
      for (Operation &op : body)
        b.clone(op, copies);
      b.setInsertionPointToEnd(entry);
      absorbed.insert(kernelOf(part));
    }
    symbols.insert(chain, kernelOf(parts.front())->getIterator());
    return chain;
  }

  void replace(ArrayRef<exec::DispatchOp> parts) {
    Buffers links = linksOf(parts);
    SmallVector<Value> buffers;
    SmallVector<int64_t> offsets;
    // Chains are identical if their kernels are, and are linked in the same way.
    std::vector<intptr_t> identity;
    for (exec::DispatchOp part : parts) {
      identity.push_back(reinterpret_cast<intptr_t>(kernelOf(part).getOperation()));
      for (auto [buffer, offset] : llvm::zip(part.getBuffers(), part.getOffsets())) {
        identity.push_back(llvm::find(links, buffer) - links.begin());
        if (!links.contains(buffer)) {
          buffers.push_back(buffer);
          offsets.push_back(offset);
        }
      }
    }
    exec::KernelOp &chain = chains[identity];
    if (!chain)
      chain = buildChain(parts, links);
    OpBuilder builder(parts.back());
    auto step = exec::DispatchOp::create(builder, parts.front()->getLoc());
    step.setKernel(chain.getSymName());
    step.getBuffersMutable().assign(buffers);
    step.setOffsets(offsets);
    describe(step, parts);
    for (exec::DispatchOp part : parts)
      part.erase();
    for (Value link : links)
      link.getDefiningOp()->erase();
  }

  ModuleOp module;
  SymbolTable symbols;
  std::map<std::vector<intptr_t>, exec::KernelOp> chains;
  llvm::SetVector<exec::KernelOp> absorbed;
};

struct ChainKernels : impl::ChainKernelsPassBase<ChainKernels> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<exec::KernelOp>())
      if (kernel.getKind() != exec::KernelKind::Chain &&
          failed(checkKernelBody(*kernel.getBody(), nullptr)))
        return signalPassFailure();
    // Planned buffers share slots, so their steps can no longer move.
    auto isPlanned = [](exec::BufferOp buffer) {
      return buffer.getSlot() ? WalkResult::interrupt() : WalkResult::advance();
    };
    if (!getOperation().walk(isPlanned).wasInterrupted())
      Chainer(getOperation()).run();
  }
};

} // namespace
} // namespace qnn
