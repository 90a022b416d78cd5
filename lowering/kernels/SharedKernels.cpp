#include "lowering/kernels/SharedKernels.h"

#include "lowering/kernels/PlanArena.h"
#include "mlir/IR/AttrTypeSubElements.h"

#include <set>

namespace qnn {

#define GEN_PASS_DEF_SHAREKERNELSPASS
#include "lowering/Passes.h.inc"

namespace {

/// Applies `change` to each list of sizes in the types and attributes of `kernel`.
void changeSizes(exec::KernelOp kernel, function_ref<AffineMap(AffineMap)> change) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](AffineMapAttr sizes) -> Attribute {
    return holdsDims(sizes.getValue()) ? AffineMapAttr::get(change(sizes.getValue())) : sizes;
  });
  replacer.recursivelyReplaceElementsIn(kernel, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// Signatures and messages spell out sizes, and the steps have copies of them.
void dropTexts(exec::KernelOp kernel) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](exec::ProductAttr plan) -> Attribute {
    MLIRContext *context = plan.getContext();
    return exec::ProductAttr::get(context, plan.getForm(), plan.getTile(), plan.getLength(),
                                  StringAttr::get(context, "shared"), plan.getDeclined(),
                                  plan.getRuns(), plan.getSkipsZeros(), plan.getPairs());
  });
  replacer.recursivelyReplaceElementsIn(kernel);
  kernel.walk([](cf::AssertOp check) { check.setMsg("shared"); });
}

/// A copy of a kernel, with parameters in place of its late symbols.
struct Generalized {
  exec::KernelOp original;
  OwningOpRef<exec::KernelOp> copy;
  Shape arguments;
};

Generalized generalize(exec::KernelOp kernel, const DenseSet<int64_t> &late,
                       unsigned firstParameter) {
  Generalized result{kernel, kernel.clone(), {}};
  std::set<unsigned> used;
  changeSizes(*result.copy, [&](AffineMap sizes) {
    for (const Dim &size : dimsOf(sizes))
      size.forEachSymbol([&](unsigned symbol) { used.insert(symbol); });
    return sizes;
  });
  MLIRContext *context = kernel.getContext();
  DenseMap<AffineExpr, AffineExpr> parameters;
  for (unsigned symbol : used) {
    if (!late.contains(symbol))
      continue;
    parameters[getAffineSymbolExpr(symbol, context)] =
        getAffineSymbolExpr(firstParameter + result.arguments.size(), context);
    result.arguments.push_back(Dim::symbol(symbol));
  }
  changeSizes(*result.copy, [&](AffineMap sizes) {
    auto renamed = [&](AffineExpr size) { return Dim::from(size.replace(parameters)); };
    return mapOf(llvm::map_to_vector(sizes.getResults(), renamed), context);
  });
  dropTexts(*result.copy);
  return result;
}

/// Kernels, grouped by their generalized form.
struct Families {
  void add(Generalized member) {
    SmallVector<size_t, 1> &similar = byHash[hashOf(*member.copy)];
    for (size_t family : similar)
      if (areEquivalent(*all[family].front().copy, *member.copy))
        return all[family].push_back(std::move(member));
    similar.push_back(all.size());
    all.emplace_back().push_back(std::move(member));
  }

  std::vector<std::vector<Generalized>> all;
  DenseMap<llvm::hash_code, SmallVector<size_t, 1>> byHash;
};

void shareAcrossSizes(exec::ProgramOp program) {
  DenseSet<int64_t> late = lateSymbols(program);
  auto module = program->getParentOfType<ModuleOp>();
  auto listed = program->getAttrOfType<ArrayAttr>("qnn.symbols");
  if (late.size() < 2 || !listed)
    return;
  SmallVector<Attribute> names(listed.getValue());
  Families families;
  for (auto kernel : module.getOps<exec::KernelOp>()) {
    Generalized member = generalize(kernel, late, listed.size());
    if (member.arguments.empty() ||
        static_cast<int64_t>(listed.size() + member.arguments.size()) > mostSymbols)
      continue;
    families.add(std::move(member));
  }

  DenseMap<StringRef, SmallVector<exec::DispatchOp, 1>> steps;
  program.walk([&](exec::DispatchOp step) { steps[step.getKernel()].push_back(step); });
  MLIRContext *context = program.getContext();
  for (std::vector<Generalized> &family : families.all) {
    if (family.size() == 1)
      continue;
    exec::KernelOp survivor = family.front().copy.release();
    OpBuilder(family.front().original).insert(survivor);
    auto first = static_cast<int64_t>(listed.size());
    auto end = first + static_cast<int64_t>(family.front().arguments.size());
    auto parameters = llvm::to_vector(llvm::seq(first, end));
    while (static_cast<int64_t>(names.size()) < end)
      names.push_back(StringAttr::get(context, "parameter" + Twine(names.size())));
    for (Generalized &member : family) {
      for (exec::DispatchOp step : steps.lookup(member.original.getSymName())) {
        OpBuilder builder(step);
        exec::AssignOp::create(builder, step.getLoc(), parameters,
                               mapOf(member.arguments, context));
        step.setKernel(survivor.getSymName());
      }
      member.original.erase();
    }
  }
  program->setAttr("qnn.symbols", ArrayAttr::get(context, names));
}

struct ShareKernels : impl::ShareKernelsPassBase<ShareKernels> {
  void runOnOperation() override {
    // Each program numbers its symbols by itself, and another might run the same kernels.
    if (auto programs = getOperation().getOps<exec::ProgramOp>(); llvm::hasSingleElement(programs))
      shareAcrossSizes(*programs.begin());
  }
};

} // namespace

llvm::hash_code hashOf(exec::KernelOp kernel) {
  llvm::hash_code hash(0);
  kernel.getRegion().walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties(),
                              llvm::hash_combine_range(op->getResultTypes()));
  });
  return hash;
}

bool areEquivalent(exec::KernelOp first, exec::KernelOp second) {
  return OperationEquivalence::isRegionEquivalentTo(&first.getRegion(), &second.getRegion(),
                                                    OperationEquivalence::IgnoreLocations);
}

} // namespace qnn
