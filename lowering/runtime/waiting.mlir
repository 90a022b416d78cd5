// How the pool's threads wait. They spin at first, then offer their core to other threads between
// looks, and workers finally sleep.

// A round takes some tens of nanoseconds. Yielding can hand the core to another program for
// milliseconds, so threads outwait a typical step first, unless they compete with each other.
llvm.func internal @rounds_of_spinning(%threads: i64) -> i64 {
  %many = arith.constant 8192 : i64
  %few = arith.constant 128 : i64
  %cores = llvm.call @allowed_cores() : () -> i32
  %wide_cores = arith.extui %cores : i32 to i64
  %crowded = arith.cmpi ugt, %threads, %wide_cores : i64
  %result = arith.select %crowded, %few, %many : i64
  llvm.return %result : i64
}

// Waits a moment, as the %round-th look of a wait. Returns whether it gave up the core.
llvm.func internal @back_off(%pool: !llvm.ptr, %round: i64) -> i1 {
  %patience_at = llvm.getelementptr %pool[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %patience = llvm.load %patience_at : !llvm.ptr -> i64
  %yields = arith.cmpi uge, %round, %patience : i64
  scf.if %yields {
    llvm.call @sched_yield() : () -> i32
  } else {
    llvm.call @relax() : () -> ()
  }
  llvm.return %yields : i1
}

llvm.func internal @wait_until(%pool: !llvm.ptr, %counter: !llvm.ptr, %expected: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  cf.br ^look(%zero : i64)
^look(%round: i64):
  %value = llvm.load %counter atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %reached = arith.cmpi eq, %value, %expected : i64
  cf.cond_br %reached, ^done, ^wait
^wait:
  llvm.call @back_off(%pool, %round) : (!llvm.ptr, i64) -> i1
  %next = arith.addi %round, %one : i64
  cf.br ^look(%next : i64)
^done:
  llvm.return
}

llvm.func internal @has_tasks(%share: !llvm.ptr) -> i1 {
  %half_word = arith.constant 32 : i64
  %low_half = arith.constant 0xffffffff : i64
  %range = llvm.load %share atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %first = arith.andi %range, %low_half : i64
  %end = arith.shrui %range, %half_word : i64
  %result = arith.cmpi ne, %first, %end : i64
  llvm.return %result : i1
}

llvm.func internal @is_stopping(%pool: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i64
  %stopping_at = llvm.getelementptr %pool[0, 3] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %stopping = llvm.load %stopping_at atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %result = arith.cmpi ne, %stopping, %zero : i64
  llvm.return %result : i1
}

// Returns false once %share has tasks, or true if the pool is stopping.
llvm.func internal @wait_for_work(%pool: !llvm.ptr, %share: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %false = arith.constant false
  %never = arith.constant -1 : i64
  // Long enough to bridge the Python between two calls, which saves the second a wake-up.
  %nanoseconds_awake = arith.constant 1000000 : i64
  cf.br ^look(%zero, %never : i64, i64)
^look(%round: i64, %bedtime: i64):
  %ready = llvm.call @has_tasks(%share) : (!llvm.ptr) -> i1
  cf.cond_br %ready, ^done(%false : i1), ^wait
^wait:
  %next = arith.addi %round, %one : i64
  %yielded = llvm.call @back_off(%pool, %round) : (!llvm.ptr, i64) -> i1
  cf.cond_br %yielded, ^idle, ^look(%next, %bedtime : i64, i64)
^idle:
  %stopping = llvm.call @is_stopping(%pool) : (!llvm.ptr) -> i1
  cf.cond_br %stopping, ^done(%true : i1), ^read_clock
^read_clock:
  %now = llvm.call @nanoseconds() : () -> i64
  %later = arith.addi %now, %nanoseconds_awake : i64
  %earliest = arith.minui %bedtime, %later : i64
  %tired = arith.cmpi uge, %now, %earliest : i64
  cf.cond_br %tired, ^sleep, ^look(%next, %earliest : i64, i64)
^sleep:
  llvm.call @sleep_until_woken(%pool, %share) : (!llvm.ptr, !llvm.ptr) -> ()
  cf.br ^look(%next, %never : i64, i64)
^done(%result: i1):
  llvm.return %result : i1
}

llvm.func internal @sleep_until_woken(%pool: !llvm.ptr, %share: !llvm.ptr) {
  %one = arith.constant 1 : i64
  %asleep_at = llvm.getelementptr %pool[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %mutex = llvm.getelementptr %pool[0, 13] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %condition = llvm.getelementptr %pool[0, 14] : (!llvm.ptr) -> !llvm.ptr, !Pool
  llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  llvm.store %one, %asleep_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.fence seq_cst
  %ready = llvm.call @has_tasks(%share) : (!llvm.ptr) -> i1
  %stopping = llvm.call @is_stopping(%pool) : (!llvm.ptr) -> i1
  %needed = arith.ori %ready, %stopping : i1
  cf.cond_br %needed, ^unlock, ^sleep
^sleep:
  llvm.call @pthread_cond_wait(%condition, %mutex) : (!llvm.ptr, !llvm.ptr) -> i32
  cf.br ^unlock
^unlock:
  llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  llvm.return
}

llvm.func internal @wake_workers(%pool: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %asleep_at = llvm.getelementptr %pool[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %mutex = llvm.getelementptr %pool[0, 13] : (!llvm.ptr) -> !llvm.ptr, !Pool
  %condition = llvm.getelementptr %pool[0, 14] : (!llvm.ptr) -> !llvm.ptr, !Pool
  llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  llvm.store %zero, %asleep_at atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  llvm.call @pthread_cond_broadcast(%condition) : (!llvm.ptr) -> i32
  llvm.return
}
