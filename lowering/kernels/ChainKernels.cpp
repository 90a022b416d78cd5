#include "lowering/Attributes.h"
#include "lowering/vector/Nest.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

#include <map>

namespace qnn {

#define GEN_PASS_DEF_CHAINKERNELSPASS
#include "lowering/Passes.h.inc"

namespace {

using Steps = SmallVector<DispatchOp, 3>;
using Buffers = llvm::SetVector<Value>;

DictionaryAttr descriptionOf(DispatchOp step) {
  return step->getAttrOfType<DictionaryAttr>(names::step);
}

bool hasKind(DispatchOp step, StringRef kind) {
  return descriptionOf(step) && descriptionOf(step).getAs<StringAttr>("kind") == kind;
}

bool touches(DispatchOp step, const Buffers &buffers) {
  return llvm::any_of(step.getBuffers(), [&](Value buffer) { return buffers.contains(buffer); });
}

/// The binding of `step` that an argument of its kernel stands for.
unsigned bindingOf(Value argument) { return cast<BlockArgument>(argument).getArgNumber(); }

DictionaryAttr describe(ArrayRef<DispatchOp> parts) {
  Builder builder(parts.front()->getContext());
  llvm::SetVector<Attribute> nodes;
  Dim products;
  for (DispatchOp part : parts) {
    nodes.insert_range(descriptionOf(part).getAs<ArrayAttr>("nodes"));
    if (auto count = descriptionOf(part).getAs<AffineMapAttr>("macs"))
      products = products + dimsOf(count.getValue())[0];
  }
  NamedAttrList description(descriptionOf(parts.front()));
  description.erase("signature");
  description.erase("tile");
  description.set("kind", builder.getStringAttr("chain"));
  description.set("nodes", builder.getArrayAttr(nodes.getArrayRef()));
  description.set("macs", AffineMapAttr::get(mapOf(products, builder.getContext())));
  return description.getDictionary(builder.getContext());
}

class Chainer {
public:
  explicit Chainer(ModuleOp module) : symbols(module) {}

  void run(func::FuncOp model) {
    DenseSet<Operation *> replaced;
    for (DispatchOp step : llvm::to_vector(model.getOps<DispatchOp>())) {
      if (replaced.contains(step) || !startsChain(step))
        continue;
      Steps parts{step};
      for (StringRef kind : {"rows", "matmul"}) {
        DispatchOp next = firstReader(parts);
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
    for (func::FuncOp kernel : absorbed)
      if (SymbolTable::symbolKnownUseEmpty(kernel, model))
        symbols.erase(kernel);
  }

private:
  func::FuncOp kernelOf(DispatchOp step) { return symbols.lookup<func::FuncOp>(step.getKernel()); }

  /// Only a batch of products keeps its right-hand sides cached while rows go by in blocks, and has
  /// enough blocks for the threads.
  bool startsChain(DispatchOp step) {
    constexpr int64_t fewestBatches = 3;
    if (!hasKind(step, "matmul"))
      return false;
    Nest nest(kernelOf(step).front());
    // There is no anchor if the ops that follow ignore the sums, as a multiplier of zero does.
    if (nest.rank < 3 || !nest.anchor || nest.anchor->op->hasAttr(names::scheduled))
      return false;
    const Node *right = nest.anchor->inputs[1];
    if (!right)
      return false;
    Shape batches;
    for (int loop : llvm::seq(nest.rank - 2))
      batches.push_back(right->access->strides[loop] == 0 ? 1 : nest.sizes[loop]);
    return product(batches).valueOr(fewestBatches) >= fewestBatches;
  }

  Buffers writtenBy(ArrayRef<DispatchOp> parts) {
    Buffers buffers;
    for (DispatchOp part : parts)
      for (WriteOp write : kernelOf(part).getOps<WriteOp>())
        buffers.insert(part.getBuffers()[bindingOf(write.getBuffer())]);
    return buffers;
  }

  /// Nothing before this step needs the parts, so they can all wait until then.
  DispatchOp firstReader(ArrayRef<DispatchOp> parts) {
    Buffers written = writtenBy(parts);
    for (Operation *op = parts.back()->getNextNode(); op; op = op->getNextNode())
      if (auto step = dyn_cast<DispatchOp>(op); step && touches(step, written))
        return step;
    return nullptr;
  }

  /// The buffers through which the parts hand results on.
  Buffers linksOf(ArrayRef<DispatchOp> parts) {
    Buffers links;
    for (size_t later = 1; later < parts.size(); ++later) {
      Buffers written = writtenBy(parts.take_front(later));
      for (Value buffer : DispatchOp(parts[later]).getBuffers())
        if (written.contains(buffer))
          links.insert(buffer);
    }
    return links;
  }

  /// Whether only the parts use their links, and each finds a row's share of a link in one place.
  bool worksRowByRow(ArrayRef<DispatchOp> parts) {
    Buffers links = linksOf(parts);
    for (Value link : links)
      if (!link.getDefiningOp<BufferOp>() || !llvm::all_of(link.getUsers(), [&](Operation *user) {
            return llvm::is_contained(parts, user);
          }))
        return false;
    std::optional<Shape> rows;
    for (DispatchOp part : parts) {
      Nest nest(kernelOf(part).front());
      Shape own(ArrayRef(nest.sizes).take_front(std::max(nest.rank - 1, 0)));
      if (own != rows.value_or(own) || !nest.checks.empty() || product(nest.sizes) == 0 ||
          (nest.anchor && (nest.anchor->op->hasAttr(names::scheduled) ||
                           nest.anchor->op->hasAttr(names::winograd))))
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
        if (links.contains(buffer) && (part.getOffsets()[binding] != 0 ||
                                       !staysInRow(access, own, buffer.getDefiningOp<BufferOp>())))
          return false;
      }
    }
    return true;
  }

  /// If an access steps through a buffer in equal shares, one for each row, then it cannot leave a
  /// share without leaving the buffer at the first row or the last.
  static bool staysInRow(const Access &access, ArrayRef<Dim> rows, BufferOp buffer) {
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

  func::FuncOp buildKernel(ArrayRef<DispatchOp> parts, const Buffers &links) {
    ImplicitLocOpBuilder b(parts.front()->getLoc(), parts.front()->getContext());
    auto chain = func::FuncOp::create(b, kernelOf(parts.front()).getName().str() + "_chain",
                                      b.getFunctionType({}, {}));
    Block *entry = chain.addEntryBlock();
    b.setInsertionPointToStart(entry);
    IRMapping copies;
    for (Value link : links)
      b.clone(*link.getDefiningOp(), copies);
    for (DispatchOp part : parts) {
      Block &body = kernelOf(part).front();
      for (auto [argument, buffer] : llvm::zip(body.getArguments(), part.getBuffers()))
        copies.map(argument, links.contains(buffer)
                                 ? copies.lookup(buffer)
                                 : entry->addArgument(buffer.getType(), b.getLoc()));
      b.createBlock(&scf::ExecuteRegionOp::create(b, TypeRange()).getRegion());
      for (Operation &op : body.without_terminator())
        b.clone(op, copies);
      scf::YieldOp::create(b);
      b.setInsertionPointToEnd(entry);
      absorbed.insert(kernelOf(part));
    }
    func::ReturnOp::create(b);
    chain.setType(b.getFunctionType(entry->getArgumentTypes(), {}));
    chain.setPrivate();
    chain->setAttr(names::kind, b.getStringAttr("chain"));
    symbols.insert(chain, kernelOf(parts.front())->getIterator());
    return chain;
  }

  void replace(ArrayRef<DispatchOp> parts) {
    Buffers links = linksOf(parts);
    SmallVector<Value> buffers;
    SmallVector<int64_t> offsets;
    // Chains are identical if their kernels are, and are linked in the same way.
    std::vector<intptr_t> identity;
    for (DispatchOp part : parts) {
      identity.push_back(reinterpret_cast<intptr_t>(kernelOf(part).getOperation()));
      for (auto [buffer, offset] : llvm::zip(part.getBuffers(), part.getOffsets())) {
        identity.push_back(llvm::find(links, buffer) - links.begin());
        if (!links.contains(buffer)) {
          buffers.push_back(buffer);
          offsets.push_back(offset);
        }
      }
    }
    func::FuncOp &chain = chains[identity];
    if (!chain)
      chain = buildKernel(parts, links);
    OpBuilder builder(parts.back());
    DispatchOp::create(builder, parts.front()->getLoc(), chain.getName(), buffers, offsets)
        ->setAttr(names::step, describe(parts));
    for (DispatchOp part : parts)
      part.erase();
    for (Value link : links)
      link.getDefiningOp()->erase();
  }

  SymbolTable symbols;
  std::map<std::vector<intptr_t>, func::FuncOp> chains;
  llvm::SetVector<func::FuncOp> absorbed;
};

struct ChainKernels : impl::ChainKernelsPassBase<ChainKernels> {
  void runOnOperation() override {
    for (auto model : llvm::to_vector(llvm::make_filter_range(
             getOperation().getOps<func::FuncOp>(),
             [](func::FuncOp function) { return function->hasAttr(names::inputs); })))
      Chainer(getOperation()).run(model);
  }
};

} // namespace
} // namespace qnn
