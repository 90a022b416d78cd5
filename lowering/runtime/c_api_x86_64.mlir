// How an exported library learns the features of an x86-64 CPU.

!Leaf = !llvm.struct<(i32, i32, i32, i32)>

// Returns eax, ebx, ecx and edx, which are zero unless the leaf %exists.
llvm.func internal @cpuid(%exists: i1, %leaf: i32, %subleaf: i32) -> !Leaf {
  %zeros = llvm.mlir.zero : !Leaf
  %answer = llvm.inline_asm has_side_effects "cpuid", "={eax},={ebx},={ecx},={edx},{eax},{ecx}"
      %leaf, %subleaf : (i32, i32) -> !Leaf
  %result = llvm.select %exists, %answer, %zeros : i1, !Leaf
  llvm.return %result : !Leaf
}

// The words are those that qnn/_host.py lists.
llvm.func internal @read_cpu_words() -> vector<8xi32> {
  %true = arith.constant true
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %three = arith.constant 3 : i32
  %four = arith.constant 4 : i32
  %seven = arith.constant 7 : i32
  %OSXSAVE = arith.constant 0x8000000 : i32

  %limits = llvm.call @cpuid(%true, %zero, %zero) : (i1, i32, i32) -> !Leaf
  %last_leaf = llvm.extractvalue %limits[0] : !Leaf
  %basic = llvm.call @cpuid(%true, %one, %zero) : (i1, i32, i32) -> !Leaf
  %basic_ecx = llvm.extractvalue %basic[2] : !Leaf
  %has_extended = arith.cmpi uge, %last_leaf, %seven : i32
  %extended = llvm.call @cpuid(%has_extended, %seven, %zero) : (i1, i32, i32) -> !Leaf
  %last_subleaf = llvm.extractvalue %extended[0] : !Leaf
  %extended_ebx = llvm.extractvalue %extended[1] : !Leaf
  %extended_ecx = llvm.extractvalue %extended[2] : !Leaf
  %has_newer = arith.cmpi uge, %last_subleaf, %one : i32
  %newer = llvm.call @cpuid(%has_newer, %seven, %one) : (i1, i32, i32) -> !Leaf
  %newer_eax = llvm.extractvalue %newer[0] : !Leaf

  %osxsave = arith.andi %basic_ecx, %OSXSAVE : i32
  %has_xcr0 = arith.cmpi ne, %osxsave, %zero : i32
  %xcr0 = scf.if %has_xcr0 -> i32 {
    %low = llvm.inline_asm has_side_effects "xgetbv", "={eax},{ecx},~{edx}" %zero : (i32) -> i32
    scf.yield %low : i32
  } else {
    scf.yield %zero : i32
  }

  %0 = arith.constant dense<0> : vector<8xi32>
  %1 = llvm.insertelement %basic_ecx, %0[%zero : i32] : vector<8xi32>
  %2 = llvm.insertelement %extended_ebx, %1[%one : i32] : vector<8xi32>
  %3 = llvm.insertelement %extended_ecx, %2[%two : i32] : vector<8xi32>
  %4 = llvm.insertelement %newer_eax, %3[%three : i32] : vector<8xi32>
  %5 = llvm.insertelement %xcr0, %4[%four : i32] : vector<8xi32>
  llvm.return %5 : vector<8xi32>
}
