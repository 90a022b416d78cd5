// An arena holds the intermediate tensors of one call and is kept for the next. An executor has as
// many as it has had concurrent callers, in a list that only grows. No lock guards the list, so a
// fork cannot leave it locked.

!Arena = !llvm.struct<(
  ptr,  // 0 next
  i64,  // 1 busy
  ptr,  // 2 mapping
  i64,  // 3 bytes in the mapping
  ptr,  // 4 memory: the aligned part of the mapping
  i64   // 5 capacity of the memory
)>

// Returns an arena that no other call is using, or null if memory is short.
llvm.func internal @acquire_arena(%list: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %first = llvm.load %list atomic acquire {alignment = 8} : !llvm.ptr -> !llvm.ptr
  cf.br ^search(%first : !llvm.ptr)
^search(%arena: !llvm.ptr):
  %at_end = llvm.call @is_null(%arena) : (!llvm.ptr) -> i1
  cf.cond_br %at_end, ^allocate, ^try
^try:
  %busy_at = llvm.getelementptr %arena[0, 1] : (!llvm.ptr) -> !llvm.ptr, !Arena
  %claim = llvm.cmpxchg %busy_at, %zero, %one acquire monotonic : !llvm.ptr, i64
  %claimed = llvm.extractvalue %claim[1] : !llvm.struct<(i64, i1)>
  %next = llvm.load %arena : !llvm.ptr -> !llvm.ptr
  cf.cond_br %claimed, ^done(%arena : !llvm.ptr), ^search(%next : !llvm.ptr)
^allocate:
  %arena_bytes = arith.constant 48 : i64
  %new = llvm.call @calloc(%one, %arena_bytes) : (i64, i64) -> !llvm.ptr
  %failed = llvm.call @is_null(%new) : (!llvm.ptr) -> i1
  cf.cond_br %failed, ^done(%new : !llvm.ptr), ^push(%first : !llvm.ptr)
^push(%head: !llvm.ptr):
  %new_busy_at = llvm.getelementptr %new[0, 1] : (!llvm.ptr) -> !llvm.ptr, !Arena
  llvm.store %head, %new : !llvm.ptr, !llvm.ptr
  llvm.store %one, %new_busy_at : i64, !llvm.ptr
  %swap = llvm.cmpxchg %list, %head, %new acq_rel acquire : !llvm.ptr, !llvm.ptr
  %seen = llvm.extractvalue %swap[0] : !llvm.struct<(ptr, i1)>
  %pushed = llvm.extractvalue %swap[1] : !llvm.struct<(ptr, i1)>
  cf.cond_br %pushed, ^done(%new : !llvm.ptr), ^push(%seen : !llvm.ptr)
^done(%result: !llvm.ptr):
  llvm.return %result : !llvm.ptr
}

llvm.func internal @release_arena(%arena: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %busy_at = llvm.getelementptr %arena[0, 1] : (!llvm.ptr) -> !llvm.ptr, !Arena
  llvm.store %zero, %busy_at atomic release {alignment = 8} : i64, !llvm.ptr
  llvm.return
}

// Returns at least %bytes of the arena's memory, or null. The old content may be lost.
llvm.func internal @reserve(%arena: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %memory_at = llvm.getelementptr %arena[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Arena
  %capacity_at = llvm.getelementptr %arena[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Arena
  %capacity = llvm.load %capacity_at : !llvm.ptr -> i64
  %too_small = arith.cmpi ult, %capacity, %bytes : i64
  scf.if %too_small {
    // Growing by half at least keeps a decoder, whose sizes rise with each call, from faulting all
    // its pages in again every time. Pages that are never touched cost nothing.
    %two = arith.constant 2 : i64
    %half = arith.divui %capacity, %two : i64
    %grown = arith.addi %capacity, %half : i64
    %wanted = arith.maxui %bytes, %grown : i64
    llvm.call @unmap_arena(%arena) : (!llvm.ptr) -> ()
    llvm.call @map_arena(%arena, %wanted) : (!llvm.ptr, i64) -> ()
  }
  %memory = llvm.load %memory_at : !llvm.ptr -> !llvm.ptr
  llvm.return %memory : !llvm.ptr
}

// Gives an empty arena memory, on huge pages if it is big. On failure the arena stays empty.
llvm.func internal @map_arena(%arena: !llvm.ptr, %bytes: i64) {
  %zero = arith.constant 0 : i64
  %page = arith.constant 4096 : i64
  %huge_page = arith.constant 0x200000 : i64
  %worth_a_huge_page = arith.constant 0x80000 : i64
  %PROT_READ_WRITE = arith.constant 3 : i32
  %MAP_PRIVATE_ANONYMOUS = arith.constant 0x22 : i32
  %MAP_FAILED = arith.constant -1 : i64
  %MADV_HUGEPAGE = arith.constant 14 : i32
  %no_file = arith.constant -1 : i32
  %null = llvm.mlir.zero : !llvm.ptr

  %big = arith.cmpi uge, %bytes, %worth_a_huge_page : i64
  %alignment = arith.select %big, %huge_page, %page : i64
  %capacity = llvm.call @round_up(%bytes, %alignment) : (i64, i64) -> i64
  %mapped = arith.addi %capacity, %alignment : i64
  %mapping = llvm.call @mmap(%null, %mapped, %PROT_READ_WRITE, %MAP_PRIVATE_ANONYMOUS, %no_file,
                             %zero) : (!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
  %address = llvm.ptrtoint %mapping : !llvm.ptr to i64
  %succeeded = arith.cmpi ne, %address, %MAP_FAILED : i64
  scf.if %succeeded {
    %aligned = llvm.call @round_up(%address, %alignment) : (i64, i64) -> i64
    %memory = llvm.inttoptr %aligned : i64 to !llvm.ptr
    scf.if %big {
      llvm.call @madvise(%memory, %capacity, %MADV_HUGEPAGE) : (!llvm.ptr, i64, i32) -> i32
    }
    %mapping_at = llvm.getelementptr %arena[0, 2] : (!llvm.ptr) -> !llvm.ptr, !Arena
    %mapped_at = llvm.getelementptr %arena[0, 3] : (!llvm.ptr) -> !llvm.ptr, !Arena
    %memory_at = llvm.getelementptr %arena[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Arena
    %capacity_at = llvm.getelementptr %arena[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Arena
    llvm.store %mapping, %mapping_at : !llvm.ptr, !llvm.ptr
    llvm.store %memory, %memory_at : !llvm.ptr, !llvm.ptr
    llvm.store %capacity, %capacity_at : i64, !llvm.ptr
    llvm.store %mapped, %mapped_at atomic release {alignment = 8} : i64, !llvm.ptr
  }
  llvm.return
}

// The arena forgets its mapping first, so that a child forked meanwhile never unmaps it twice.
llvm.func internal @unmap_arena(%arena: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %mapping_at = llvm.getelementptr %arena[0, 2] : (!llvm.ptr) -> !llvm.ptr, !Arena
  %mapped_at = llvm.getelementptr %arena[0, 3] : (!llvm.ptr) -> !llvm.ptr, !Arena
  %memory_at = llvm.getelementptr %arena[0, 4] : (!llvm.ptr) -> !llvm.ptr, !Arena
  %capacity_at = llvm.getelementptr %arena[0, 5] : (!llvm.ptr) -> !llvm.ptr, !Arena
  %mapping = llvm.load %mapping_at : !llvm.ptr -> !llvm.ptr
  %mapped = llvm.load %mapped_at : !llvm.ptr -> i64
  llvm.store %zero, %mapped_at : i64, !llvm.ptr
  llvm.store %null, %memory_at : !llvm.ptr, !llvm.ptr
  llvm.store %zero, %capacity_at : i64, !llvm.ptr
  %has_mapping = arith.cmpi ne, %mapped, %zero : i64
  scf.if %has_mapping {
    llvm.call @munmap(%mapping, %mapped) : (!llvm.ptr, i64) -> i32
  }
  llvm.return
}

llvm.func internal @free_arenas(%first: !llvm.ptr) {
  cf.br ^loop(%first : !llvm.ptr)
^loop(%arena: !llvm.ptr):
  %at_end = llvm.call @is_null(%arena) : (!llvm.ptr) -> i1
  cf.cond_br %at_end, ^done, ^free
^free:
  %next = llvm.load %arena : !llvm.ptr -> !llvm.ptr
  llvm.call @unmap_arena(%arena) : (!llvm.ptr) -> ()
  llvm.call @free(%arena) : (!llvm.ptr) -> ()
  cf.br ^loop(%next : !llvm.ptr)
^done:
  llvm.return
}
