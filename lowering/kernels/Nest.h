// A kernel's linalg ops, flattened into one expression graph over one set of loops.

#ifndef QNN_LOWERING_KERNELS_NEST_H
#define QNN_LOWERING_KERNELS_NEST_H

#include "lowering/Passes.h"

#include <deque>

namespace qnn {

/// A set of loops, by position.
using Loops = uint64_t;
constexpr Loops only(int loop) { return loop < 0 ? 0 : Loops{1} << loop; }

/// A position that is linear in the loops, in elements of `buffer`. Without a buffer, an index.
struct Access {
  Value buffer;
  Dim offset;
  Shape strides;
  /// More to add, if the loops cover only a part of the domain.
  Value base = nullptr;

  Loops loops() const;
};

struct Node;

/// A linalg op with reduction loops.
struct Reduction {
  linalg::GenericOp op;
  /// Null where the body does not read the operand.
  SmallVector<Node *> inputs;
  Node *initial;
  /// Stands for the sum so far within `next`, and for the final sum everywhere else.
  Node *sum;
  Node *next;
};

struct Node {
  enum Kind : uint8_t {
    Load,
    /// The value of `access`, as an index.
    Index,
    /// The tensor.extract `op`: a load whose position also has `operands`, times `steps`, added.
    Gather,
    /// `op`, applied to `operands`.
    Compute,
    /// The emitter of the kernel supplies the value.
    Sum,
  };
  Kind kind;
  Type type;
  Access *access = nullptr;
  Operation *op = nullptr;
  SmallVector<Node *, 3> operands = {};
  Shape steps = {};
  /// The loops along which the value varies.
  Loops loops = 0;
};

struct Store {
  Node *value;
  Access *access;
};

class Nest {
public:
  explicit Nest(Block &kernel);

  /// Merges neighbouring loops that every access treats as one, except those in `kept`. Emitters
  /// call this before anything else.
  void coalesce(Loops kept);
  /// The loops in [begin, end) that have more than one step.
  SmallVector<int> liveLoops(int begin, int end) const;
  Shape sizesOf(ArrayRef<int> loops) const;
  /// A rough count of instructions for each vector of results.
  int64_t cost() const;

  /// The axes of the kernel's domain, then the loops of `anchor`'s reduction.
  Shape sizes;
  int rank = 0;
  /// The reduction that the rest of the kernel follows, if any.
  Reduction *anchor = nullptr;
  /// The sum of a qnn_exec.block_product, which then takes the place of an anchor.
  Node *supplied = nullptr;
  /// Reductions along the last loop, in order.
  SmallVector<Reduction *> rowReductions;
  /// Reductions of the whole domain, each with the place where threads merge it.
  SmallVector<std::pair<Reduction *, Access *>> ranges;
  SmallVector<Store> stores;
  /// Conditions that must hold, in the order of their error codes.
  SmallVector<Node *> checks;
  /// Operands come before their users.
  std::deque<Node> nodes;
  std::deque<Access> accesses;

private:
  using Indices = SmallVector<AffineExpr>;
  Indices ownIndices(ArrayRef<Dim> shape) const;
  Access *accessFor(Value buffer, AffineMap layout, ArrayRef<AffineExpr> indices);
  Node *element(Value tensor, Indices indices);
  /// Adds the body of `op` at the given values of its loops; returns what it yields.
  Node *body(linalg::GenericOp op, unsigned result, ArrayRef<AffineExpr> loops,
             Reduction *reduction);
  Node *reduce(linalg::GenericOp op, unsigned result);
  Node *add(Node node) { return &nodes.emplace_back(std::move(node)); }

  MLIRContext *context;
  std::deque<Reduction> reductions;
  DenseMap<std::pair<Value, AffineMap>, Node *> known;
  DenseMap<Operation *, Node *> conditions;
};

} // namespace qnn

#endif // QNN_LOWERING_KERNELS_NEST_H
