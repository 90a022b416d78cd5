// The thread pool. One caller at a time leads it, as thread 0.
//
// For each step the leader gives every thread a contiguous share of the tasks. A thread claims its
// share from the front in shrinking chunks, and then claims from the back of the others' shares.
// The step is over when every task is finished, so the leader never waits for a worker that is
// asleep or has no core: it takes that worker's share itself.
//
// A thread reads a step's description only while it holds unfinished tasks of it, and during that
// time the leader cannot move on. So a late thread needs no epoch: whatever it manages to claim
// belongs to the current step.

// What stays the same during a call.
!Frame = !llvm.struct<(
  ptr,  // 0 bases
  ptr,  // 1 sizes
  ptr,  // 2 scratch of thread 0
  i64   // 3 distance between the threads' scratch
)>

// All that a worker needs to start on a step arrives in the one cache line on which it spins.
// Shares are 128 bytes apart because CPUs fetch lines in pairs.
!Share = !llvm.struct<(
  i64,  // 0 unclaimed tasks: the first in the low half, the end in the high half
  ptr,  // 1 kernel
  ptr,  // 2 bindings
  i64,  // 3 grain: the fewest tasks worth claiming
  ptr,  // 4 frame
  ptr,  // 5 pool
  i64,  // 6 the thread's index
  i64,  // 7 its pthread_t
  array<64 x i8>
)>

// Fields are grouped into 128 bytes by who writes them, and when.
!Pool = !llvm.struct<(
  i64,                // 0 threads, with the leader
  i64,                // 1 the process in which the workers live
  ptr,                // 2 the pool of the process that this one was forked from
  i64,                // 3 stopping
  i64,                // 4 whether any worker is asleep
  i64,                // 5 rounds for which a waiting thread spins
  array<80 x i8>,
  i64,                // 7 whether a caller leads
  i64,                // 8 the value that field 10 has between steps
  array<112 x i8>,
  i64,                // 10 tasks ever finished by workers
  i64,                // 11 a worker's error in this step
  array<112 x i8>,
  array<64 x i8>,     // 13 pthread_mutex_t
  array<64 x i8>,     // 14 pthread_cond_t
  array<0 x !Share>   // 15 shares
)>

// Returns null if memory is short. The pool has fewer threads if the system refuses some.
llvm.func internal @start_pool(%threads: i64, %process: i64, %inherited: !llvm.ptr) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %alignment = arith.constant 128 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %end = llvm.getelementptr %null[0, 15, %threads] : (!llvm.ptr, i64) -> !llvm.ptr, !Pool
  %bytes = llvm.ptrtoint %end : !llvm.ptr to i64
  %pool = llvm.call @aligned_alloc(%alignment, %bytes) : (i64, i64) -> !llvm.ptr
  %failed = llvm.call @is_null(%pool) : (!llvm.ptr) -> i1
  cf.cond_br %failed, ^done, ^initialize
^initialize:
  %zero_byte = arith.constant 0 : i8
  "llvm.intr.memset"(%pool, %zero_byte, %bytes) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
  %process_at = llvm.getelementptr %pool[0, 1] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %inherited_at = llvm.getelementptr %pool[0, 2] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %mutex = llvm.getelementptr %pool[0, 13] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %condition = llvm.getelementptr %pool[0, 14] : (!llvm.ptr) -> !llvm.ptr, !Pool
  llvm.store %process, %process_at : i64, !llvm.ptr
  llvm.store %inherited, %inherited_at : !llvm.ptr, !llvm.ptr
  %patience_at = llvm.getelementptr %pool[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %patience = llvm.call @rounds_of_spinning(%threads) : (i64) -> i64
  llvm.store %patience, %patience_at : i64, !llvm.ptr
  llvm.call @pthread_mutex_init(%mutex, %null) : (!llvm.ptr, !llvm.ptr) -> i32
  llvm.call @pthread_cond_init(%condition, %null) : (!llvm.ptr, !llvm.ptr) -> i32
  cf.br ^loop(%one : i64)
^loop(%index: i64):
  llvm.store %index, %pool : i64, !llvm.ptr
  %more = arith.cmpi ult, %index, %threads : i64
  cf.cond_br %more, ^spawn, ^done
^spawn:
  %share = llvm.getelementptr %pool[0, 15, %index] : (!llvm.ptr, i64) -> !llvm.ptr, !Pool
  %pool_at = llvm.getelementptr %share[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Share
  %index_at = llvm.getelementptr %share[0, 6] : (!llvm.ptr) -> !llvm.ptr, !Share
  %thread_at = llvm.getelementptr %share[0, 7] : (!llvm.ptr) -> !llvm.ptr, !Share
  llvm.store %pool, %pool_at : !llvm.ptr, !llvm.ptr
  llvm.store %index, %index_at : i64, !llvm.ptr
  %worker = llvm.mlir.addressof @worker : !llvm.ptr
  %refusal = llvm.call @pthread_create(%thread_at, %null, %worker, %share)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %success = arith.constant 0 : i32
  %started = arith.cmpi eq, %refusal, %success : i32
  %next = arith.addi %index, %one : i64
  cf.cond_br %started, ^loop(%next : i64), ^done
^done:
  llvm.return %pool : !llvm.ptr
}

llvm.func internal @stop_workers(%pool: !llvm.ptr) {
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %threads = llvm.load %pool : !llvm.ptr -> i64
  %stopping_at = llvm.getelementptr %pool[0, 3] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %mutex = llvm.getelementptr %pool[0, 13] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %condition = llvm.getelementptr %pool[0, 14] : (!llvm.ptr) -> !llvm.ptr, !Pool
  llvm.store %one, %stopping_at atomic seq_cst {alignment = 8} : i64, !llvm.ptr
  llvm.call @wake_workers(%pool) : (!llvm.ptr) -> ()
  scf.for %index = %one to %threads step %one : i64 {
    %thread_at = llvm.getelementptr %pool[0, 15, %index, 7] : (!llvm.ptr, i64) -> !llvm.ptr, !Pool
    %thread = llvm.load %thread_at : !llvm.ptr -> i64
    llvm.call @pthread_join(%thread, %null) : (i64, !llvm.ptr) -> i32
  }
  llvm.call @pthread_cond_destroy(%condition) : (!llvm.ptr) -> i32
  llvm.call @pthread_mutex_destroy(%mutex) : (!llvm.ptr) -> i32
  llvm.return
}

// Whether the workers exist in this process: a fork copies the pool but not its threads.
llvm.func internal @is_alive(%pool: !llvm.ptr, %process: i64) -> i1 {
  %false = arith.constant false
  %absent = llvm.call @is_null(%pool) : (!llvm.ptr) -> i1
  %result = scf.if %absent -> i1 {
    scf.yield %false : i1
  } else {
    %process_at = llvm.getelementptr %pool[0, 1] : (!llvm.ptr) -> !llvm.ptr, !Pool
    %home = llvm.load %process_at : !llvm.ptr -> i64
    %same = arith.cmpi eq, %home, %process : i64
    scf.yield %same : i1
  }
  llvm.return %result : i1
}

llvm.func internal @this_process() -> i64 {
  %pid = llvm.call @getpid() : () -> i32
  %result = arith.extui %pid : i32 to i64
  llvm.return %result : i64
}

// Frees a pool, which may be null, and those it inherited.
llvm.func internal @free_pools(%newest: !llvm.ptr) {
  %process = llvm.call @this_process() : () -> i64
  %alive = llvm.call @is_alive(%newest, %process) : (!llvm.ptr, i64) -> i1
  scf.if %alive {
    llvm.call @stop_workers(%newest) : (!llvm.ptr) -> ()
  }
  cf.br ^loop(%newest : !llvm.ptr)
^loop(%pool: !llvm.ptr):
  %at_end = llvm.call @is_null(%pool) : (!llvm.ptr) -> i1
  cf.cond_br %at_end, ^done, ^free
^free:
  %inherited_at = llvm.getelementptr %pool[0, 2] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %inherited = llvm.load %inherited_at : !llvm.ptr -> !llvm.ptr
  llvm.call @free(%pool) : (!llvm.ptr) -> ()
  cf.br ^loop(%inherited : !llvm.ptr)
^done:
  llvm.return
}

// Returns this process's pool, started on first use, or null if there is none yet.
llvm.func internal @find_pool(%pool_at: !llvm.ptr, %threads: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %process = llvm.call @this_process() : () -> i64
  %known = llvm.load %pool_at atomic acquire {alignment = 8} : !llvm.ptr -> !llvm.ptr
  %alive = llvm.call @is_alive(%known, %process) : (!llvm.ptr, i64) -> i1
  cf.cond_br %alive, ^done(%known : !llvm.ptr), ^start
^start:
  %new = llvm.call @start_pool(%threads, %process, %known) : (i64, i64, !llvm.ptr) -> !llvm.ptr
  %failed = llvm.call @is_null(%new) : (!llvm.ptr) -> i1
  cf.cond_br %failed, ^done(%null : !llvm.ptr), ^install
^install:
  %swap = llvm.cmpxchg %pool_at, %known, %new acq_rel acquire : !llvm.ptr, !llvm.ptr
  %installed = llvm.extractvalue %swap[1] : !llvm.struct<(ptr, i1)>
  cf.cond_br %installed, ^done(%new : !llvm.ptr), ^lost_race
^lost_race:
  %winner = llvm.extractvalue %swap[0] : !llvm.struct<(ptr, i1)>
  llvm.call @stop_workers(%new) : (!llvm.ptr) -> ()
  llvm.call @free(%new) : (!llvm.ptr) -> ()
  cf.br ^done(%winner : !llvm.ptr)
^done(%pool: !llvm.ptr):
  llvm.return %pool : !llvm.ptr
}

llvm.func internal @try_to_lead(%pool: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %led_at = llvm.getelementptr %pool[0, 7] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %swap = llvm.cmpxchg %led_at, %zero, %one acquire monotonic : !llvm.ptr, i64
  %leads = llvm.extractvalue %swap[1] : !llvm.struct<(i64, i1)>
  llvm.return %leads : i1
}

llvm.func internal @stop_leading(%pool: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %led_at = llvm.getelementptr %pool[0, 7] : (!llvm.ptr) -> !llvm.ptr, !Pool
  llvm.store %zero, %led_at atomic release {alignment = 8} : i64, !llvm.ptr
  llvm.return
}

llvm.func internal @run_tasks(%kernel: !llvm.ptr, %bindings: !llvm.ptr, %frame: !llvm.ptr,
                              %thread: i64, %begin: i64, %end: i64) -> i64 {
  %fields = llvm.load %frame : !llvm.ptr -> !Frame
  %bases = llvm.extractvalue %fields[0] : !Frame
  %sizes = llvm.extractvalue %fields[1] : !Frame
  %all_scratch = llvm.extractvalue %fields[2] : !Frame
  %distance = llvm.extractvalue %fields[3] : !Frame
  %offset = arith.muli %thread, %distance : i64
  %scratch = llvm.getelementptr %all_scratch[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %error = llvm.call %kernel(%bases, %bindings, %sizes, %scratch, %begin, %end)
      : !llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) -> i32
  %result = arith.extui %error : i32 to i64
  llvm.return %result : i64
}

// Runs a step of fewer than 2^32 tasks on the pool and returns its error, or 0.
llvm.func internal @lead_step(%pool: !llvm.ptr, %kernel: !llvm.ptr, %bindings: !llvm.ptr,
                              %frame: !llvm.ptr, %tasks: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %half_word = arith.constant 32 : i64
  %grains_per_share = arith.constant 16 : i64
  %threads = llvm.load %pool : !llvm.ptr -> i64
  %asleep_at = llvm.getelementptr %pool[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %expected_at = llvm.getelementptr %pool[0, 8] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %finished_at = llvm.getelementptr %pool[0, 10] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %error_at = llvm.getelementptr %pool[0, 11] : (!llvm.ptr) -> !llvm.ptr, !Pool

  // The leader starts first, so it is the first to get one of the tasks left over.
  %even = arith.divui %tasks, %threads : i64
  %left_over = arith.remui %tasks, %threads : i64
  %fraction = arith.divui %even, %grains_per_share : i64
  %grain = arith.maxui %fraction, %one : i64
  scf.for %index = %zero to %threads step %one iter_args(%begin = %zero) -> i64 : i64 {
    %gets_more = arith.cmpi ult, %index, %left_over : i64
    %extra = arith.extui %gets_more : i1 to i64
    %count = arith.addi %even, %extra : i64
    %end = arith.addi %begin, %count : i64
    %high = arith.shli %end, %half_word : i64
    %range = arith.ori %high, %begin : i64
    %share = llvm.getelementptr %pool[0, 15, %index] : (!llvm.ptr, i64) -> !llvm.ptr, !Pool
    %kernel_at = llvm.getelementptr %share[0, 1] : (!llvm.ptr) -> !llvm.ptr, !Share
    %bindings_at = llvm.getelementptr %share[0, 2] : (!llvm.ptr) -> !llvm.ptr, !Share
    %grain_at = llvm.getelementptr %share[0, 3] : (!llvm.ptr) -> !llvm.ptr, !Share
    %frame_at = llvm.getelementptr %share[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Share
    llvm.store %kernel, %kernel_at : !llvm.ptr, !llvm.ptr
    llvm.store %bindings, %bindings_at : !llvm.ptr, !llvm.ptr
    llvm.store %grain, %grain_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
    llvm.store %frame, %frame_at : !llvm.ptr, !llvm.ptr
    llvm.store %range, %share atomic release {alignment = 8} : i64, !llvm.ptr
    scf.yield %end : i64
  }

  // Pairs with the fence in @sleep_until_woken: a worker sees its share or we see it asleep.
  llvm.fence seq_cst
  %asleep = llvm.load %asleep_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %must_wake = arith.cmpi ne, %asleep, %zero : i64
  scf.if %must_wake {
    llvm.call @wake_workers(%pool) : (!llvm.ptr) -> ()
  }

  %own = llvm.call @drain(%pool, %zero, %zero) : (!llvm.ptr, i64, i64) -> i64
  %stolen = llvm.call @steal(%pool, %zero) : (!llvm.ptr, i64) -> i64
  %by_leader = arith.addi %own, %stolen : i64
  %by_workers = arith.subi %tasks, %by_leader : i64
  %before = llvm.load %expected_at : !llvm.ptr -> i64
  %expected = arith.addi %before, %by_workers : i64
  llvm.store %expected, %expected_at : i64, !llvm.ptr
  llvm.call @wait_until(%pool, %finished_at, %expected) : (!llvm.ptr, !llvm.ptr, i64) -> ()

  %error = llvm.load %error_at : !llvm.ptr -> i64
  %failed = arith.cmpi ne, %error, %zero : i64
  scf.if %failed {
    llvm.store %zero, %error_at : i64, !llvm.ptr
  }
  llvm.return %error : i64
}

// Claims and runs chunks of %owner's share until none is left. Returns how many tasks it ran.
llvm.func internal @drain(%pool: !llvm.ptr, %thread: i64, %owner: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %two = arith.constant 2 : i64
  %half_word = arith.constant 32 : i64
  %low_half = arith.constant 0xffffffff : i64
  %share = llvm.getelementptr %pool[0, 15, %owner] : (!llvm.ptr, i64) -> !llvm.ptr, !Pool
  %is_own = arith.cmpi eq, %thread, %owner : i64
  cf.br ^look(%zero : i64)
^look(%count: i64):
  %range = llvm.load %share atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %first = arith.andi %range, %low_half : i64
  %end = arith.shrui %range, %half_word : i64
  %unclaimed = arith.subi %end, %first : i64
  %empty = arith.cmpi eq, %unclaimed, %zero : i64
  cf.cond_br %empty, ^done, ^claim
^claim:
  // The grain may be that of another step, so it is only a hint.
  %grain_at = llvm.getelementptr %share[0, 3] : (!llvm.ptr) -> !llvm.ptr, !Share
  %grain = llvm.load %grain_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %left = arith.divui %unclaimed, %two : i64
  %half = arith.subi %unclaimed, %left : i64
  %wanted = arith.maxui %half, %grain : i64
  %chunk = arith.minui %wanted, %unclaimed : i64
  %chunk_high = arith.shli %chunk, %half_word : i64
  %without_front = arith.addi %range, %chunk : i64
  %without_back = arith.subi %range, %chunk_high : i64
  %rest = arith.select %is_own, %without_front, %without_back : i64
  %swap = llvm.cmpxchg %share, %range, %rest acquire monotonic : !llvm.ptr, i64
  %claimed = llvm.extractvalue %swap[1] : !llvm.struct<(i64, i1)>
  cf.cond_br %claimed, ^run, ^look(%count : i64)
^run:
  %back = arith.subi %end, %chunk : i64
  %begin = arith.select %is_own, %first, %back : i64
  %stop = arith.addi %begin, %chunk : i64
  %kernel_at = llvm.getelementptr %share[0, 1] : (!llvm.ptr) -> !llvm.ptr, !Share
  %bindings_at = llvm.getelementptr %share[0, 2] : (!llvm.ptr) -> !llvm.ptr, !Share
  %frame_at = llvm.getelementptr %share[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Share
  %kernel = llvm.load %kernel_at : !llvm.ptr -> !llvm.ptr
  %bindings = llvm.load %bindings_at : !llvm.ptr -> !llvm.ptr
  %frame = llvm.load %frame_at : !llvm.ptr -> !llvm.ptr
  %error = llvm.call @run_tasks(%kernel, %bindings, %frame, %thread, %begin, %stop)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> i64
  %failed = arith.cmpi ne, %error, %zero : i64
  scf.if %failed {
    %error_at = llvm.getelementptr %pool[0, 11] : (!llvm.ptr) -> !llvm.ptr, !Pool
    llvm.atomicrmw umax %error_at, %error monotonic : !llvm.ptr, i64
  }
  %total = arith.addi %count, %chunk : i64
  cf.br ^look(%total : i64)
^done:
  llvm.return %count : i64
}

// Drains the other threads' shares, starting with the next. Returns how many tasks it ran.
llvm.func internal @steal(%pool: !llvm.ptr, %thread: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %threads = llvm.load %pool : !llvm.ptr -> i64
  %total = scf.for %distance = %one to %threads step %one iter_args(%count = %zero) -> i64 : i64 {
    %ahead = arith.addi %thread, %distance : i64
    %wrapped = arith.subi %ahead, %threads : i64
    %owner = arith.minui %ahead, %wrapped : i64
    %ran = llvm.call @drain(%pool, %thread, %owner) : (!llvm.ptr, i64, i64) -> i64
    %sum = arith.addi %count, %ran : i64
    scf.yield %sum : i64
  }
  llvm.return %total : i64
}

llvm.func internal @worker(%share: !llvm.ptr) -> !llvm.ptr {
  %pool_at = llvm.getelementptr %share[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Share
  %thread_at = llvm.getelementptr %share[0, 6] : (!llvm.ptr) -> !llvm.ptr, !Share
  %pool = llvm.load %pool_at : !llvm.ptr -> !llvm.ptr
  %thread = llvm.load %thread_at : !llvm.ptr -> i64
  llvm.call @enter_default_float_mode() : () -> i64
  cf.br ^wait
^wait:
  %stop = llvm.call @wait_for_work(%pool, %share) : (!llvm.ptr, !llvm.ptr) -> i1
  cf.cond_br %stop, ^exit, ^work
^work:
  // Reporting before looking at the other shares lets the leader go on sooner.
  %own = llvm.call @drain(%pool, %thread, %thread) : (!llvm.ptr, i64, i64) -> i64
  llvm.call @report(%pool, %own) : (!llvm.ptr, i64) -> ()
  %stolen = llvm.call @steal(%pool, %thread) : (!llvm.ptr, i64) -> i64
  llvm.call @report(%pool, %stolen) : (!llvm.ptr, i64) -> ()
  cf.br ^wait
^exit:
  %null = llvm.mlir.zero : !llvm.ptr
  llvm.return %null : !llvm.ptr
}

llvm.func internal @report(%pool: !llvm.ptr, %tasks: i64) {
  %zero = arith.constant 0 : i64
  %any = arith.cmpi ne, %tasks, %zero : i64
  scf.if %any {
    %finished_at = llvm.getelementptr %pool[0, 10] : (!llvm.ptr) -> !llvm.ptr, !Pool
    llvm.atomicrmw add %finished_at, %tasks release : !llvm.ptr, i64
  }
  llvm.return
}
