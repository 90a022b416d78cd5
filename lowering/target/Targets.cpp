#include "lowering/target/Targets.h"

namespace qnn {

ArrayRef<Target> allTargets() {
  constexpr StringRef x86 = "x86_64-unknown-linux-gnu", arm = "aarch64-unknown-linux-gnu";
  // clang-format off
  //                                   intrinsic                       acc    bits unsigned depth rows
  constexpr DotInstruction vpdpbusd512{"llvm.x86.avx512.vpdpbusd.512", true,  8,   true,    4,    1};
  constexpr DotInstruction vpdpwssd512{"llvm.x86.avx512.vpdpwssd.512", true,  16,  false,   2,    1};
  constexpr DotInstruction vpdpbusd   {"llvm.x86.avx512.vpdpbusd.256", true,  8,   true,    4,    1};
  constexpr DotInstruction vpdpwssd   {"llvm.x86.avx512.vpdpwssd.256", true,  16,  false,   2,    1};
  constexpr DotInstruction vpmaddwd512{"llvm.x86.avx512.pmaddw.d.512", false, 16,  false,   2,    1};
  constexpr DotInstruction vpmaddwd   {"llvm.x86.avx2.pmadd.wd",       false, 16,  false,   2,    1};
  constexpr DotInstruction pmaddwd    {"llvm.x86.sse2.pmadd.wd",       false, 16,  false,   2,    1};
  constexpr DotInstruction usmmla     {"llvm.aarch64.neon.usmmla",     true,  8,   true,    8,    2};
  constexpr DotInstruction sdot       {"llvm.aarch64.neon.sdot",       true,  8,   false,   4,    1};
  constexpr DotInstruction smlal      {"",                             false, 16,  false,   1,    1};
  constexpr SaturatingDot vpmaddubsw512{2}, vpmaddubsw{1};

  static const Target targets[] = {
      {"avx512-zen", x86, "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512vnni,+popcnt,+avx512vbmi2",
                                                   "icelake-server", 512, 24, 64, vpdpbusd512, vpdpwssd512, {}, true, Shuffle::Words, false, true, true, "AuthenticAMD"},
      {"avx512-vnni", x86, "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512vnni,+popcnt",
                                                   "icelake-server", 512, 24, 64, vpdpbusd512, vpdpwssd512, {}, true, Shuffle::Words},
      // Below its subset, so that `host` passes it over until it has been timed on real tiles.
      {"amx",       x86, "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512vnni,+popcnt,+amx-tile,+amx-int8",
                                                   "sapphirerapids", 512, 24, 64, vpdpbusd512, vpdpwssd512, {}, true, Shuffle::Words, true},
      {"avx-vnni",  x86, "+avx2,+fma,+f16c,+avxvnni,+popcnt", "alderlake",   256, 12, 16, vpdpbusd, vpdpwssd, {}, true, Shuffle::Bytes},
      {"avx512-bw", x86, "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl",
                                                   "skylake-avx512", 512, 24, 64, vpmaddwd512, vpmaddwd512, vpmaddubsw512, true, Shuffle::Words},
      {"avx2",      x86, "+avx2,+fma,+f16c",          "znver3",      256, 12, 16, vpmaddwd, vpmaddwd, vpmaddubsw, true, Shuffle::Bytes},
      {"x86-64",    x86, "",                          "generic",     128, 8,  16, pmaddwd,  pmaddwd,  {}, false, Shuffle::None},
      {"neon-i8mm", arm, "+dotprod,+i8mm",            "neoverse-n2", 128, 16, 16, usmmla,   smlal,    {}, true, Shuffle::Table},
      {"neon-dot",  arm, "+dotprod",                  "neoverse-n1", 128, 20, 16, sdot,     smlal,    {}, true, Shuffle::Table},
      {"aarch64",   arm, "",                          "generic",     128, 20, 16, smlal,    smlal,    {}, true, Shuffle::Table},
  };
  // clang-format on
  return targets;
}

const Target *findTarget(StringRef name) {
  const Target *found =
      llvm::find_if(allTargets(), [&](const Target &target) { return target.name == name; });
  return found == allTargets().end() ? nullptr : found;
}

const Target *recordedTarget(ModuleOp module) {
  exec::TargetAttr recorded = exec::targetNote.of(module);
  return recorded ? findTarget(recorded.getValue()) : nullptr;
}

const Target *adoptTarget(ModuleOp module, StringRef wanted) {
  exec::TargetAttr recorded = exec::targetNote.of(module);
  StringRef name = recorded ? recorded.getValue() : wanted.empty() ? "x86-64" : wanted;
  const Target *found = findTarget(name);
  if (!found) {
    InFlightDiagnostic error = emitError(module.getLoc())
                               << "unknown target '" << name << "'; choose ";
    llvm::interleaveComma(allTargets(), error, [&](const Target &row) { error << row.name; });
    return nullptr;
  }
  if (!wanted.empty() && wanted != name) {
    emitError(module.getLoc()) << "this module is packed for the target '" << name << "', not '"
                               << wanted << "'; name that target, or start from an earlier stage";
    return nullptr;
  }
  exec::targetNote.set(module, exec::TargetAttr::get(module.getContext(), name));
  return found;
}

} // namespace qnn
