// An executor owns a thread pool and arenas, and runs any program with them, from any thread.

!Executor = !llvm.struct<(
  i64,  // 0 threads
  ptr,  // 1 pool
  ptr   // 2 arenas
)>

llvm.func internal @create(%threads: i64) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %executor_bytes = arith.constant 24 : i64
  %executor = llvm.call @calloc(%one, %executor_bytes) : (i64, i64) -> !llvm.ptr
  %failed = llvm.call @is_null(%executor) : (!llvm.ptr) -> i1
  cf.cond_br %failed, ^done, ^initialize
^initialize:
  llvm.store %threads, %executor : i64, !llvm.ptr
  cf.br ^done
^done:
  llvm.return %executor : !llvm.ptr
}

llvm.func internal @destroy(%executor: !llvm.ptr) {
  %fields = llvm.load %executor : !llvm.ptr -> !Executor
  %pool = llvm.extractvalue %fields[1] : !Executor
  %arenas = llvm.extractvalue %fields[2] : !Executor
  llvm.call @free_pools(%pool) : (!llvm.ptr) -> ()
  llvm.call @free_arenas(%arenas) : (!llvm.ptr) -> ()
  llvm.call @free(%executor) : (!llvm.ptr) -> ()
  llvm.return
}

// Whether the call's sizes meet the program's requirements.
llvm.func internal @check(%program: !llvm.ptr, %call: !llvm.ptr) -> i32 {
  %no_executor = llvm.mlir.zero : !llvm.ptr
  %status = llvm.call @run(%no_executor, %program, %call) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  llvm.return %status : i32
}

llvm.func internal @run(%executor: !llvm.ptr, %program: !llvm.ptr, %call: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %REQUIREMENT_FAILED = arith.constant 1 : i32
  %OUT_OF_MEMORY = arith.constant 3 : i32
  %one = arith.constant 1 : i64
  %word = arith.constant 8 : i64
  %fields = llvm.load %program : !llvm.ptr -> !Program
  %table = llvm.extractvalue %fields[0] : !Program
  %planner = llvm.extractvalue %fields[2] : !Program
  %counts = llvm.load %table : !llvm.ptr -> !Table
  %slots = llvm.extractvalue %counts[2] : !Table
  %kernels = llvm.extractvalue %counts[3] : !Table

  // The plan is the bytes of each slot, the bytes of scratch, and the tasks of each kernel.
  %regions = arith.addi %slots, %one : i64
  %entries = arith.addi %regions, %kernels : i64
  %plan_bytes = arith.muli %entries, %word : i64
  %plan = llvm.call @malloc(%plan_bytes) : (i64) -> !llvm.ptr
  %no_plan = llvm.call @is_null(%plan) : (!llvm.ptr) -> i1
  cf.cond_br %no_plan, ^done(%OUT_OF_MEMORY : i32), ^make_plan
^make_plan:
  %sizes = llvm.load %call : !llvm.ptr -> !llvm.ptr
  %unmet = llvm.call %planner(%sizes, %plan) : !llvm.ptr, (!llvm.ptr, !llvm.ptr) -> i32
  %met = arith.cmpi eq, %unmet, %OK : i32
  cf.cond_br %met, ^planned, ^refuse
^refuse:
  %detail_at = llvm.getelementptr %call[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Call
  %detail = arith.extui %unmet : i32 to i64
  llvm.store %detail, %detail_at : i64, !llvm.ptr
  cf.br ^done(%REQUIREMENT_FAILED : i32)
^planned:
  %only_checking = llvm.call @is_null(%executor) : (!llvm.ptr) -> i1
  cf.cond_br %only_checking, ^done(%OK : i32), ^find_arena
^find_arena:
  %arenas_at = llvm.getelementptr %executor[0, 2] : (!llvm.ptr) -> !llvm.ptr, !Executor
  %arena = llvm.call @acquire_arena(%arenas_at) : (!llvm.ptr) -> !llvm.ptr
  %no_arena = llvm.call @is_null(%arena) : (!llvm.ptr) -> i1
  cf.cond_br %no_arena, ^done(%OUT_OF_MEMORY : i32), ^lay_out
^lay_out:
  %threads = llvm.load %executor : !llvm.ptr -> i64
  %frame = llvm.call @make_frame(%arena, %program, %call, %plan, %threads)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %no_frame = llvm.call @is_null(%frame) : (!llvm.ptr) -> i1
  cf.cond_br %no_frame, ^release(%OUT_OF_MEMORY : i32), ^execute
^execute:
  // Another library may have switched this thread to flushing subnormals, which changes bits.
  %float_mode = llvm.call @enter_default_float_mode() : () -> i64
  %tasks = llvm.getelementptr %plan[%regions] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %outcome = llvm.call @run_steps(%executor, %program, %call, %frame, %tasks)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  llvm.call @set_float_mode(%float_mode) : (i64) -> ()
  cf.br ^release(%outcome : i32)
^release(%released: i32):
  llvm.call @release_arena(%arena) : (!llvm.ptr) -> ()
  cf.br ^done(%released : i32)
^done(%status: i32):
  llvm.call @free(%plan) : (!llvm.ptr) -> ()
  llvm.return %status : i32
}

// The room that a planned region takes. A size that is absurd, or negative from overflow, becomes
// one that no system grants, yet small enough to add up.
llvm.func internal @region_bytes(%plan: !llvm.ptr, %index: i64) -> i64 {
  %line_pair = arith.constant 128 : i64
  %address_space = arith.constant 0x1000000000000 : i64
  %planned_at = llvm.getelementptr %plan[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %planned = llvm.load %planned_at : !llvm.ptr -> i64
  %bounded = arith.minui %planned, %address_space : i64
  %result = llvm.call @round_up(%bounded, %line_pair) : (i64, i64) -> i64
  llvm.return %result : i64
}

// Lays out the arena as [frame, bases, slots, each thread's scratch]. Returns the frame, or null.
llvm.func internal @make_frame(%arena: !llvm.ptr, %program: !llvm.ptr, %call: !llvm.ptr,
                               %plan: !llvm.ptr, %threads: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %word = arith.constant 8 : i64
  %frame_bytes = arith.constant 32 : i64
  %line_pair = arith.constant 128 : i64
  %address_space = arith.constant 0x1000000000000 : i64
  %fields = llvm.load %program : !llvm.ptr -> !Program
  %table = llvm.extractvalue %fields[0] : !Program
  %weights = llvm.extractvalue %fields[3] : !Program
  %counts = llvm.load %table : !llvm.ptr -> !Table
  %inputs = llvm.extractvalue %counts[0] : !Table
  %outputs = llvm.extractvalue %counts[1] : !Table
  %slots = llvm.extractvalue %counts[2] : !Table

  %first_output = arith.addi %one, %inputs : i64
  %first_slot = arith.addi %first_output, %outputs : i64
  %base_count = arith.addi %first_slot, %slots : i64
  %base_bytes = arith.muli %base_count, %word : i64
  %header_bytes = arith.addi %frame_bytes, %base_bytes : i64
  %slots_start = llvm.call @round_up(%header_bytes, %line_pair) : (i64, i64) -> i64
  %slots_end = scf.for %slot = %zero to %slots step %one
      iter_args(%at = %slots_start) -> i64 : i64 {
    %bytes = llvm.call @region_bytes(%plan, %slot) : (!llvm.ptr, i64) -> i64
    %sum = arith.addi %at, %bytes : i64
    %bounded = arith.minui %sum, %address_space : i64
    scf.yield %bounded : i64
  }
  // One more line pair keeps the scratch of two threads apart even when prefetchers run ahead.
  %scratch_bytes = llvm.call @region_bytes(%plan, %slots) : (!llvm.ptr, i64) -> i64
  %distance = arith.addi %scratch_bytes, %line_pair : i64
  %all_scratch = arith.muli %distance, %threads : i64
  %total = arith.addi %slots_end, %all_scratch : i64
  %frame = llvm.call @reserve(%arena, %total) : (!llvm.ptr, i64) -> !llvm.ptr
  %failed = llvm.call @is_null(%frame) : (!llvm.ptr) -> i1
  cf.cond_br %failed, ^done, ^fill
^fill:
  %arguments = llvm.load %call : !llvm.ptr -> !Call
  %sizes = llvm.extractvalue %arguments[0] : !Call
  %input_list = llvm.extractvalue %arguments[1] : !Call
  %output_list = llvm.extractvalue %arguments[2] : !Call
  %bases = llvm.getelementptr %frame[1] : (!llvm.ptr) -> !llvm.ptr, !Frame
  llvm.store %weights, %bases : !llvm.ptr, !llvm.ptr
  llvm.call @copy_bases(%bases, %one, %input_list, %inputs) : (!llvm.ptr, i64, !llvm.ptr, i64) -> ()
  llvm.call @copy_bases(%bases, %first_output, %output_list, %outputs)
      : (!llvm.ptr, i64, !llvm.ptr, i64) -> ()
  scf.for %slot = %zero to %slots step %one iter_args(%at = %slots_start) -> i64 : i64 {
    %index = arith.addi %first_slot, %slot : i64
    %base_at = llvm.getelementptr %bases[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    %base = llvm.getelementptr %frame[%at] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %base, %base_at : !llvm.ptr, !llvm.ptr
    %bytes = llvm.call @region_bytes(%plan, %slot) : (!llvm.ptr, i64) -> i64
    %next = arith.addi %at, %bytes : i64
    scf.yield %next : i64
  }
  %scratch = llvm.getelementptr %frame[%slots_end] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %0 = llvm.mlir.zero : !Frame
  %1 = llvm.insertvalue %bases, %0[0] : !Frame
  %2 = llvm.insertvalue %sizes, %1[1] : !Frame
  %3 = llvm.insertvalue %scratch, %2[2] : !Frame
  %4 = llvm.insertvalue %distance, %3[3] : !Frame
  llvm.store %4, %frame : !Frame, !llvm.ptr
  cf.br ^done
^done:
  llvm.return %frame : !llvm.ptr
}

llvm.func internal @copy_bases(%bases: !llvm.ptr, %first: i64, %list: !llvm.ptr, %count: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %destination = llvm.getelementptr %bases[%first] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  scf.for %index = %zero to %count step %one : i64 {
    %from = llvm.getelementptr %list[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    %to = llvm.getelementptr %destination[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    %base = llvm.load %from : !llvm.ptr -> !llvm.ptr
    llvm.store %base, %to : !llvm.ptr, !llvm.ptr
  }
  llvm.return
}

// Returns the pool if some step has tasks to share, or null.
llvm.func internal @pool_for(%executor: !llvm.ptr, %tasks_of: !llvm.ptr,
                             %kernels: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %threads = llvm.load %executor : !llvm.ptr -> i64
  %most = scf.for %kernel = %zero to %kernels step %one iter_args(%so_far = %zero) -> i64 : i64 {
    %tasks_at = llvm.getelementptr %tasks_of[%kernel] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %tasks = llvm.load %tasks_at : !llvm.ptr -> i64
    %larger = arith.maxsi %so_far, %tasks : i64
    scf.yield %larger : i64
  }
  %usable = arith.minsi %most, %threads : i64
  %parallel = arith.cmpi sgt, %usable, %one : i64
  %result = scf.if %parallel -> !llvm.ptr {
    %pool_at = llvm.getelementptr %executor[0, 1] : (!llvm.ptr) -> !llvm.ptr, !Executor
    %pool = llvm.call @find_pool(%pool_at, %threads) : (!llvm.ptr, i64) -> !llvm.ptr
    scf.yield %pool : !llvm.ptr
  } else {
    %null = llvm.mlir.zero : !llvm.ptr
    scf.yield %null : !llvm.ptr
  }
  llvm.return %result : !llvm.ptr
}

// While another caller leads the pool, this one works alone; it asks again at every step.
llvm.func internal @run_steps(%executor: !llvm.ptr, %program: !llvm.ptr, %call: !llvm.ptr,
                              %frame: !llvm.ptr, %tasks_of: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %STEP_FAILED = arith.constant 2 : i32
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %most_shared = arith.constant 0xffffffff : i64
  %false = arith.constant false
  %fields = llvm.load %program : !llvm.ptr -> !Program
  %table = llvm.extractvalue %fields[0] : !Program
  %kernel_list = llvm.extractvalue %fields[1] : !Program
  %counts = llvm.load %table : !llvm.ptr -> !Table
  %kernels = llvm.extractvalue %counts[3] : !Table
  %steps = llvm.extractvalue %counts[4] : !Table
  %first_entry = llvm.getelementptr %table[0, 6] : (!llvm.ptr) -> !llvm.ptr, !Table
  %pool = llvm.call @pool_for(%executor, %tasks_of, %kernels)
      : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %alone = llvm.call @is_null(%pool) : (!llvm.ptr) -> i1
  cf.br ^loop(%zero, %first_entry, %false : i64, !llvm.ptr, i1)
^loop(%step: i64, %entry: !llvm.ptr, %led: i1):
  llvm.call @stamp(%call, %step) : (!llvm.ptr, i64) -> ()
  %more = arith.cmpi slt, %step, %steps : i64
  cf.cond_br %more, ^step, ^done(%OK, %led : i32, i1)
^step:
  %binding_count_at = llvm.getelementptr %entry[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %bindings = llvm.getelementptr %entry[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %index = llvm.load %entry : !llvm.ptr -> i64
  %binding_count = llvm.load %binding_count_at : !llvm.ptr -> i64
  %kernel_at = llvm.getelementptr %kernel_list[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %tasks_at = llvm.getelementptr %tasks_of[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %kernel = llvm.load %kernel_at : !llvm.ptr -> !llvm.ptr
  %tasks = llvm.load %tasks_at : !llvm.ptr -> i64

  %settled = arith.ori %led, %alone : i1
  %leads = scf.if %settled -> i1 {
    scf.yield %led : i1
  } else {
    %now_leads = llvm.call @try_to_lead(%pool) : (!llvm.ptr) -> i1
    scf.yield %now_leads : i1
  }
  %several = arith.cmpi sgt, %tasks, %one : i64
  %countable = arith.cmpi sle, %tasks, %most_shared : i64
  %shareable = arith.andi %several, %countable : i1
  %shared = arith.andi %shareable, %leads : i1
  %error = scf.if %shared -> i64 {
    %together = llvm.call @lead_step(%pool, %kernel, %bindings, %frame, %tasks)
        : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> i64
    scf.yield %together : i64
  } else {
    %any = arith.cmpi sgt, %tasks, %zero : i64
    %inline = scf.if %any -> i64 {
      %ran = llvm.call @run_tasks(%kernel, %bindings, %frame, %zero, %zero, %tasks)
          : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> i64
      scf.yield %ran : i64
    } else {
      scf.yield %zero : i64
    }
    scf.yield %inline : i64
  }

  %next_step = arith.addi %step, %one : i64
  %next_entry = llvm.getelementptr %bindings[%binding_count]
      : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<2 x i64>
  %succeeded = arith.cmpi eq, %error, %zero : i64
  cf.cond_br %succeeded, ^loop(%next_step, %next_entry, %leads : i64, !llvm.ptr, i1), ^failed
^failed:
  %step_at = llvm.getelementptr %call[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Call
  %detail_at = llvm.getelementptr %call[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Call
  llvm.store %step, %step_at : i64, !llvm.ptr
  llvm.store %error, %detail_at : i64, !llvm.ptr
  cf.br ^done(%STEP_FAILED, %leads : i32, i1)
^done(%status: i32, %still_leads: i1):
  scf.if %still_leads {
    llvm.call @stop_leading(%pool) : (!llvm.ptr) -> ()
  }
  llvm.return %status : i32
}

llvm.func internal @stamp(%call: !llvm.ptr, %step: i64) {
  %timestamps_at = llvm.getelementptr %call[0, 3] : (!llvm.ptr) -> !llvm.ptr, !Call
  %timestamps = llvm.load %timestamps_at : !llvm.ptr -> !llvm.ptr
  %unwanted = llvm.call @is_null(%timestamps) : (!llvm.ptr) -> i1
  cf.cond_br %unwanted, ^done, ^record
^record:
  %now = llvm.call @nanoseconds() : () -> i64
  %timestamp_at = llvm.getelementptr %timestamps[%step] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  llvm.store %now, %timestamp_at : i64, !llvm.ptr
  cf.br ^done
^done:
  llvm.return
}
