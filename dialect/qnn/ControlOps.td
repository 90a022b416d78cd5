// Ops that bind symbols, check them, branch and repeat.

include "dialect/qnn/QnnBase.td"

def Qnn_RequireOp : Qnn_Op<"require"> {
  let summary = "A condition on the symbolic sizes";
  let description = [{
    A call that reaches this op with sizes that make any expression of `non_negative` negative fails
    with `message`. `assumed` marks a condition that the compiler chose and the model does not
    need: compiling for the call's own sizes avoids it.

    - (C1) `non_negative` holds expressions in the model's symbols.
  }];
  let arguments = (ins AffineMapAttr:$non_negative, StrAttr:$message, UnitAttr:$assumed);
  let assemblyFormat = "$non_negative `,` $message attr-dict";
  let useCustomPropertiesEncoding = 1;
}

def Qnn_DefineOp : Qnn_Op<"define"> {
  let summary = "Names a size that is computed from others";
  let description = [{
    Binds `symbol` to the one expression of `arguments` (`same`), or to the `min`, `max` or
    `floordiv` of its two. A negative value or a zero divisor fails the call.

    - (C1) `symbol` is a symbol's position, and `arguments` does not use it.
    - (C2) `arguments` holds one expression for `same`, else two.
  }];
  let arguments = (ins Qnn_SizeFunction:$function, I64Attr:$symbol, AffineMapAttr:$arguments);
  let assemblyFormat = "$function $arguments attr-dict";
}

def Qnn_MeasureOp : Qnn_Op<"measure"> {
  let summary = "Makes a computed number a size";
  let description = [{
    Binds `symbol` to the value of `input`. A negative value fails the call with `message`.

    - (C1) `symbol` is a symbol's position.
    - (C2) `input` is `tensor<i64>`.
  }];
  let arguments = (ins AnyRankedTensor:$input, I64Attr:$symbol, StrAttr:$message);
  let assemblyFormat = "$input `,` $message attr-dict `:` type($input)";
}

def Qnn_DrawOp : Qnn_Op<"draw"> {
  let summary = "A fresh random seed";
  let description = [{
    Binds `symbol` to a 47-bit number that differs in each call and each time that the op runs.
    `qnn.size` reads it.

    - (C1) `symbol` is a symbol's position.
  }];
  let arguments = (ins I64Attr:$symbol);
  let assemblyFormat = "attr-dict";
}

def Qnn_YieldOp : Qnn_Op<"yield", [Pure, Terminator, ParentOneOf<["IfOp", "LoopOp"]>]> {
  let summary = "Ends a region of `qnn.if` or `qnn.loop`";
  let description = [{ The op around it says what the values mean. }];
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let builders = [OpBuilder<(ins), [{}]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

class Qnn_RegionOp<string mnemonic, list<Trait> traits>
    : Qnn_Op<mnemonic, !listconcat(traits, [SingleBlockImplicitTerminator<"YieldOp">])> {
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let hasRegionVerifier = 1;
}

def Qnn_IfOp : Qnn_RegionOp<"if", [NoRegionArguments]> {
  let summary = "Runs one of two regions";
  let description = [{
    The results are what the chosen region yields. Regions may use any value and symbol from
    outside. A dimension of a result that is a symbol in `binds` takes the size that is yielded.

    - (C1) `binds` holds distinct symbols' positions. Each is a whole dimension of some result,
      and part of no other expression there.
    - (C2) `condition` is `tensor<i1>`.
    - (C3) Each region yields values of the results' types, except at the dimensions in `binds`,
      where it gives each symbol one size.
  }];
  let arguments = (ins AnyRankedTensor:$condition,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$binds);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    $condition attr-dict `:` functional-type(operands, results) $thenRegion `else` $elseRegion
  }];
  let hasCanonicalizeMethod = 1;
}

def Qnn_LoopOp : Qnn_RegionOp<"loop", [AttrSizedOperandSegments]> {
  let summary = "Repeats a region";
  let description = [{
    Runs `body` `count` times, or until the condition is false if there is one. The symbol
    `counter` is the iteration's number inside, and the number of iterations run afterwards. A scan
    reads its input with a `qnn.slice` at that symbol.

    The body's arguments are the carried values, at first `inits`. It yields the next condition if
    the op has one, then the next carried values, then values to stack. The results are the last
    carried values, then the stacks. A dimension of a carried value that is a symbol in `binds`
    takes its size from `inits`, and again from each yield.

    - (C1) `counter` and `binds` are distinct symbols' positions. Each of `binds` is a whole
      dimension of some carried result. None is part of any other expression there, or of `count`,
      which is one expression.
    - (C2) `condition` and the next condition are `tensor<i1>`.
    - (C3) For each of `inits` there is a result, and an argument of its type. The init and the
      next value have that type too, except at the dimensions in `binds`, where they give each
      symbol one size.
    - (C4) Each further result is a stack: a yielded value's type with a new first axis, which is
      `counter` if there is a condition and else `count`. Its other sizes use neither `counter` nor
      `binds`.
  }];
  let arguments = (ins AffineMapAttr:$count, I64Attr:$counter, Optional<AnyRankedTensor>:$condition,
                       Variadic<AnyRankedTensor>:$inits,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$binds);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    (`while` $condition^)? (`carrying` `(` $inits^ `)`)? attr-dict `:`
    functional-type(operands, results) $body
  }];
}
