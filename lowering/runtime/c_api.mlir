// The functions of an exported library, which its generated header documents. The exporter gives
// them the model's prefix, and compiles this file with interface.mlir, the architecture's
// c_api_*.mlir, and these definitions for the model:
//
//   @counts                a !Counts
//   @cpu_masks             the bits that the code needs in each word of @read_cpu_words
//   @messages              the text of each status
//   @first_error_of_step   the status of each step's first error
//   @write_shape           stores the shape of an input or, counting on, an output

!Counts = !llvm.struct<(
  i64,  // 0 symbols
  i64,  // 1 inputs
  i64,  // 2 outputs
  i64   // 3 messages
)>

llvm.func @qnn_runtime(i32) -> !llvm.ptr
llvm.func @qnn_plan(!llvm.ptr, !llvm.ptr) -> i32
llvm.mlir.global external constant @qnn_program() : i64
llvm.mlir.global external constant @qnn_kernels() : !llvm.ptr
llvm.mlir.global external constant @qnn_weights() : i8

llvm.mlir.global internal constant @program() : !Program {
  %table = llvm.mlir.addressof @qnn_program : !llvm.ptr
  %kernels = llvm.mlir.addressof @qnn_kernels : !llvm.ptr
  %plan = llvm.mlir.addressof @qnn_plan : !llvm.ptr
  %weights = llvm.mlir.addressof @qnn_weights : !llvm.ptr
  %0 = llvm.mlir.zero : !Program
  %1 = llvm.insertvalue %table, %0[0] : !Program
  %2 = llvm.insertvalue %kernels, %1[1] : !Program
  %3 = llvm.insertvalue %plan, %2[2] : !Program
  %4 = llvm.insertvalue %weights, %3[3] : !Program
  llvm.return %4 : !Program
}

llvm.func internal @runtime_functions() -> !Functions {
  %version = arith.constant 1 : i32
  %table = llvm.call @qnn_runtime(%version) : (i32) -> !llvm.ptr
  %functions = llvm.load %table : !llvm.ptr -> !Functions
  llvm.return %functions : !Functions
}

llvm.func internal @read_counts() -> !Counts {
  %counts_at = llvm.mlir.addressof @counts : !llvm.ptr
  %counts = llvm.load %counts_at : !llvm.ptr -> !Counts
  llvm.return %counts : !Counts
}

llvm.func internal @cpu_has_features() -> i1 {
  %masks_at = llvm.mlir.addressof @cpu_masks : !llvm.ptr
  %masks = llvm.load %masks_at {alignment = 4} : !llvm.ptr -> vector<8xi32>
  %words = llvm.call @read_cpu_words() : () -> vector<8xi32>
  %present = arith.andi %words, %masks : vector<8xi32>
  %missing = arith.xori %present, %masks : vector<8xi32>
  %any_missing = "llvm.intr.vector.reduce.or"(%missing) : (vector<8xi32>) -> i32
  %zero = arith.constant 0 : i32
  %result = arith.cmpi eq, %any_missing, %zero : i32
  llvm.return %result : i1
}

// Asking the CPU takes microseconds in a virtual machine, so a yes is remembered.
llvm.mlir.global internal @cpu_passed(0 : i32) : i32

llvm.func internal @cpu_is_supported() -> i1 {
  %passed_at = llvm.mlir.addressof @cpu_passed : !llvm.ptr
  %passed = llvm.load %passed_at atomic monotonic {alignment = 4} : !llvm.ptr -> i32
  %known = arith.trunci %passed : i32 to i1
  %result = scf.if %known -> i1 {
    scf.yield %known : i1
  } else {
    %supported = llvm.call @cpu_has_features() : () -> i1
    %answer = arith.extui %supported : i1 to i32
    llvm.store %answer, %passed_at atomic monotonic {alignment = 4} : i32, !llvm.ptr
    scf.yield %supported : i1
  }
  llvm.return %result : i1
}

llvm.func @create(%threads: i32, %model_at: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %INVALID_ARGUMENT = arith.constant 1 : i32
  %OUT_OF_MEMORY = arith.constant 2 : i32
  %UNSUPPORTED_CPU = arith.constant 3 : i32
  %all_cores = arith.constant 0 : i32
  %most_threads = arith.constant 1024 : i32
  %nowhere = llvm.call @is_null(%model_at) : (!llvm.ptr) -> i1
  cf.cond_br %nowhere, ^done(%INVALID_ARGUMENT : i32), ^check_threads
^check_threads:
  %null = llvm.mlir.zero : !llvm.ptr
  llvm.store %null, %model_at : !llvm.ptr, !llvm.ptr
  %in_range = arith.cmpi ule, %threads, %most_threads : i32
  cf.cond_br %in_range, ^check_cpu, ^done(%INVALID_ARGUMENT : i32)
^check_cpu:
  %supported = llvm.call @cpu_is_supported() : () -> i1
  cf.cond_br %supported, ^create, ^done(%UNSUPPORTED_CPU : i32)
^create:
  %cores = llvm.call @allowed_cores() : () -> i32
  %automatic = arith.cmpi eq, %threads, %all_cores : i32
  %chosen = arith.select %automatic, %cores, %threads : i32
  %count = arith.extui %chosen : i32 to i64
  %functions = llvm.call @runtime_functions() : () -> !Functions
  %create = llvm.extractvalue %functions[0] : !Functions
  %executor = llvm.call %create(%count) : !llvm.ptr, (i64) -> !llvm.ptr
  llvm.store %executor, %model_at : !llvm.ptr, !llvm.ptr
  %failed = llvm.call @is_null(%executor) : (!llvm.ptr) -> i1
  cf.cond_br %failed, ^done(%OUT_OF_MEMORY : i32), ^done(%OK : i32)
^done(%status: i32):
  llvm.return %status : i32
}

llvm.func @destroy(%model: !llvm.ptr) {
  %absent = llvm.call @is_null(%model) : (!llvm.ptr) -> i1
  cf.cond_br %absent, ^done, ^destroy
^destroy:
  %functions = llvm.call @runtime_functions() : () -> !Functions
  %destroy = llvm.extractvalue %functions[1] : !Functions
  llvm.call %destroy(%model) : !llvm.ptr, (!llvm.ptr) -> ()
  cf.br ^done
^done:
  llvm.return
}

// Whether %list has %count words from %low to %high. It may be null if %count is 0.
llvm.func internal @all_within(%list: !llvm.ptr, %count: i64, %low: i64, %high: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %absent = llvm.call @is_null(%list) : (!llvm.ptr) -> i1
  %result = scf.if %absent -> i1 {
    %empty = arith.cmpi eq, %count, %zero : i64
    scf.yield %empty : i1
  } else {
    %all = scf.for %index = %zero to %count step %one iter_args(%so_far = %true) -> i1 : i64 {
      %word_at = llvm.getelementptr %list[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %word = llvm.load %word_at : !llvm.ptr -> i64
      %above = arith.cmpi uge, %word, %low : i64
      %below = arith.cmpi ule, %word, %high : i64
      %within = arith.andi %above, %below : i1
      %both = arith.andi %so_far, %within : i1
      scf.yield %both : i1
    }
    scf.yield %all : i1
  }
  llvm.return %result : i1
}

// Runs the model, or with a null %model only checks the sizes.
llvm.func internal @call_runtime(%model: !llvm.ptr, %sizes: !llvm.ptr, %inputs: !llvm.ptr,
                                 %outputs: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %INVALID_ARGUMENT = arith.constant 1 : i32
  %OUT_OF_MEMORY = arith.constant 2 : i32
  %FIRST_SIZE_ERROR = arith.constant 4 : i32
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i32
  %largest_size = arith.constant 0x7fffffff : i64
  %counts = llvm.call @read_counts() : () -> !Counts
  %symbols = llvm.extractvalue %counts[0] : !Counts
  %sane = llvm.call @all_within(%sizes, %symbols, %zero, %largest_size)
      : (!llvm.ptr, i64, i64, i64) -> i1
  %call = llvm.alloca %one x !Call : (i32) -> !llvm.ptr
  cf.cond_br %sane, ^call, ^done(%INVALID_ARGUMENT : i32)
^call:
  %0 = llvm.mlir.zero : !Call
  %1 = llvm.insertvalue %sizes, %0[0] : !Call
  %2 = llvm.insertvalue %inputs, %1[1] : !Call
  %3 = llvm.insertvalue %outputs, %2[2] : !Call
  llvm.store %3, %call : !Call, !llvm.ptr
  %program = llvm.mlir.addressof @program : !llvm.ptr
  %functions = llvm.call @runtime_functions() : () -> !Functions
  %only_checking = llvm.call @is_null(%model) : (!llvm.ptr) -> i1
  %outcome = scf.if %only_checking -> i32 {
    %check = llvm.extractvalue %functions[2] : !Functions
    %checked = llvm.call %check(%program, %call) : !llvm.ptr, (!llvm.ptr, !llvm.ptr) -> i32
    scf.yield %checked : i32
  } else {
    %run = llvm.extractvalue %functions[3] : !Functions
    %ran = llvm.call %run(%model, %program, %call)
        : !llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    scf.yield %ran : i32
  }
  %report = llvm.load %call : !llvm.ptr -> !Call
  %step = llvm.extractvalue %report[4] : !Call
  %wide_detail = llvm.extractvalue %report[5] : !Call
  %detail = arith.trunci %wide_detail : i64 to i32
  %index = arith.subi %detail, %one : i32
  cf.switch %outcome : i32, [
    default: ^done(%OUT_OF_MEMORY : i32),
    0: ^done(%OK : i32),
    1: ^failed(%FIRST_SIZE_ERROR : i32),
    2: ^step_failed
  ]
^step_failed:
  %firsts = llvm.mlir.addressof @first_error_of_step : !llvm.ptr
  %first_at = llvm.getelementptr %firsts[%step] : (!llvm.ptr, i64) -> !llvm.ptr, i32
  %first_of_step = llvm.load %first_at : !llvm.ptr -> i32
  cf.br ^failed(%first_of_step : i32)
^failed(%first: i32):
  %code = arith.addi %first, %index : i32
  cf.br ^done(%code : i32)
^done(%status: i32):
  llvm.return %status : i32
}

llvm.func @run(%model: !llvm.ptr, %sizes: !llvm.ptr, %inputs: !llvm.ptr,
               %outputs: !llvm.ptr) -> i32 {
  %INVALID_ARGUMENT = arith.constant 1 : i32
  %lowest = arith.constant 1 : i64
  %highest = arith.constant -1 : i64
  %counts = llvm.call @read_counts() : () -> !Counts
  %input_count = llvm.extractvalue %counts[1] : !Counts
  %output_count = llvm.extractvalue %counts[2] : !Counts
  %has_inputs = llvm.call @all_within(%inputs, %input_count, %lowest, %highest)
      : (!llvm.ptr, i64, i64, i64) -> i1
  %has_outputs = llvm.call @all_within(%outputs, %output_count, %lowest, %highest)
      : (!llvm.ptr, i64, i64, i64) -> i1
  %has_buffers = arith.andi %has_inputs, %has_outputs : i1
  %null = llvm.mlir.zero : !llvm.ptr
  %has_model = llvm.icmp "ne" %model, %null : !llvm.ptr
  %valid = arith.andi %has_buffers, %has_model : i1
  %status = scf.if %valid -> i32 {
    %ran = llvm.call @call_runtime(%model, %sizes, %inputs, %outputs)
        : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    scf.yield %ran : i32
  } else {
    scf.yield %INVALID_ARGUMENT : i32
  }
  llvm.return %status : i32
}

// The shape of tensor %first + %index, where %index must be below %count.
llvm.func internal @shape_among(%first: i64, %count: i64, %sizes: !llvm.ptr, %index: i32,
                                %shape: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %INVALID_ARGUMENT = arith.constant 1 : i32
  %UNSUPPORTED_CPU = arith.constant 3 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %position = arith.extsi %index : i32 to i64
  %exists = arith.cmpi ult, %position, %count : i64
  %has_room = llvm.icmp "ne" %shape, %null : !llvm.ptr
  %valid = arith.andi %exists, %has_room : i1
  cf.cond_br %valid, ^check_cpu, ^done(%INVALID_ARGUMENT : i32)
^check_cpu:
  // Checking sizes runs the model's own code.
  %supported = llvm.call @cpu_is_supported() : () -> i1
  cf.cond_br %supported, ^check_sizes, ^done(%UNSUPPORTED_CPU : i32)
^check_sizes:
  %checked = llvm.call @call_runtime(%null, %sizes, %null, %null)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %allowed = arith.cmpi eq, %checked, %OK : i32
  cf.cond_br %allowed, ^write, ^done(%checked : i32)
^write:
  %tensor = arith.addi %first, %position : i64
  llvm.call @write_shape(%sizes, %tensor, %shape) : (!llvm.ptr, i64, !llvm.ptr) -> ()
  cf.br ^done(%OK : i32)
^done(%status: i32):
  llvm.return %status : i32
}

llvm.func @input_shape(%sizes: !llvm.ptr, %index: i32, %shape: !llvm.ptr) -> i32 {
  %zero = arith.constant 0 : i64
  %counts = llvm.call @read_counts() : () -> !Counts
  %inputs = llvm.extractvalue %counts[1] : !Counts
  %status = llvm.call @shape_among(%zero, %inputs, %sizes, %index, %shape)
      : (i64, i64, !llvm.ptr, i32, !llvm.ptr) -> i32
  llvm.return %status : i32
}

llvm.func @output_shape(%sizes: !llvm.ptr, %index: i32, %shape: !llvm.ptr) -> i32 {
  %counts = llvm.call @read_counts() : () -> !Counts
  %inputs = llvm.extractvalue %counts[1] : !Counts
  %outputs = llvm.extractvalue %counts[2] : !Counts
  %status = llvm.call @shape_among(%inputs, %outputs, %sizes, %index, %shape)
      : (i64, i64, !llvm.ptr, i32, !llvm.ptr) -> i32
  llvm.return %status : i32
}

// The last message is for statuses that do not exist.
llvm.func @status_message(%status: i32) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %counts = llvm.call @read_counts() : () -> !Counts
  %count = llvm.extractvalue %counts[3] : !Counts
  %last = arith.subi %count, %one : i64
  %wanted = arith.extsi %status : i32 to i64
  %index = arith.minui %wanted, %last : i64
  %messages = llvm.mlir.addressof @messages : !llvm.ptr
  %message_at = llvm.getelementptr %messages[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %message = llvm.load %message_at : !llvm.ptr -> !llvm.ptr
  llvm.return %message : !llvm.ptr
}
