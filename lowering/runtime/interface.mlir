// The run-time executes a compiled program's steps. It is written in MLIR so that it can be
// compiled for any target and travel inside a model, with no C compiler at hand. One module is made
// of this file, entry, arena, pool, waiting, executor and the file of the target's architecture.
//
// This file has the C interface, which docs/file-format.md specifies, and what we need from libc.

!Program = !llvm.struct<(
  ptr,  // 0 table: qnn_program
  ptr,  // 1 kernels: qnn_kernels
  ptr,  // 2 plan: qnn_plan
  ptr   // 3 weights
)>

// The start of qnn_program. Each step is a kernel's index, a count n, and n pairs of bindings.
!Table = !llvm.struct<(
  i64,            // 0 inputs
  i64,            // 1 outputs
  i64,            // 2 slots
  i64,            // 3 kernels
  i64,            // 4 steps
  i64,            // 5 symbols
  array<0 x i64>  // 6 the steps
)>

!Call = !llvm.struct<(
  ptr,  // 0 sizes: the values of the symbols
  ptr,  // 1 inputs
  ptr,  // 2 outputs
  ptr,  // 3 timestamps: null, or room for steps + 1
  i64,  // 4 step: set to the step that failed
  i64   // 5 detail: set to the number of the requirement or error
)>

!Functions = !llvm.struct<(
  ptr,  // 0 create
  ptr,  // 1 destroy
  ptr,  // 2 check
  ptr   // 3 run
)>

// libc. The constants passed to these functions are the same on x86-64 and AArch64 Linux.

llvm.func @aligned_alloc(i64, i64) -> !llvm.ptr
llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @mmap(!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
llvm.func @munmap(!llvm.ptr, i64) -> i32
llvm.func @madvise(!llvm.ptr, i64, i32) -> i32
llvm.func @clock_gettime(i32, !llvm.ptr) -> i32
llvm.func @getpid() -> i32
llvm.func @sched_getaffinity(i32, i64, !llvm.ptr) -> i32
llvm.func @sched_yield() -> i32
llvm.func @pthread_create(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_join(i64, !llvm.ptr) -> i32
llvm.func @pthread_mutex_init(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_mutex_destroy(!llvm.ptr) -> i32
llvm.func @pthread_mutex_lock(!llvm.ptr) -> i32
llvm.func @pthread_mutex_unlock(!llvm.ptr) -> i32
llvm.func @pthread_cond_init(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_cond_destroy(!llvm.ptr) -> i32
llvm.func @pthread_cond_wait(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_cond_broadcast(!llvm.ptr) -> i32

llvm.func internal @is_null(%pointer: !llvm.ptr) -> i1 {
  %null = llvm.mlir.zero : !llvm.ptr
  %result = llvm.icmp "eq" %pointer, %null : !llvm.ptr
  llvm.return %result : i1
}

// %alignment is a power of two.
llvm.func internal @round_up(%value: i64, %alignment: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %slack = arith.subi %alignment, %one : i64
  %mask = arith.subi %zero, %alignment : i64
  %raised = arith.addi %value, %slack : i64
  %result = arith.andi %raised, %mask : i64
  llvm.return %result : i64
}

llvm.func internal @nanoseconds() -> i64 {
  %one = arith.constant 1 : i64
  %billion = arith.constant 1000000000 : i64
  %CLOCK_MONOTONIC = arith.constant 1 : i32
  %time = llvm.alloca %one x !llvm.array<2 x i64> : (i64) -> !llvm.ptr
  llvm.call @clock_gettime(%CLOCK_MONOTONIC, %time) : (i32, !llvm.ptr) -> i32
  %fraction_at = llvm.getelementptr %time[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %seconds = llvm.load %time : !llvm.ptr -> i64
  %fraction = llvm.load %fraction_at : !llvm.ptr -> i64
  %whole = arith.muli %seconds, %billion : i64
  %result = arith.addi %whole, %fraction : i64
  llvm.return %result : i64
}

llvm.func internal @allowed_cores() -> i32 {
  %this_thread = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %set_bytes = arith.constant 128 : i64
  %empty = arith.constant dense<0> : vector<32xi32>
  %set = llvm.alloca %one x vector<32xi32> : (i32) -> !llvm.ptr
  llvm.store %empty, %set : vector<32xi32>, !llvm.ptr
  llvm.call @sched_getaffinity(%this_thread, %set_bytes, %set) : (i32, i64, !llvm.ptr) -> i32
  %bits = llvm.load %set : !llvm.ptr -> vector<32xi32>
  %counts = llvm.intr.ctpop(%bits) : (vector<32xi32>) -> vector<32xi32>
  %count = "llvm.intr.vector.reduce.add"(%counts) : (vector<32xi32>) -> i32
  %result = arith.maxsi %count, %one : i32
  llvm.return %result : i32
}
