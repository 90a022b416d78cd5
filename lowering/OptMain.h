#ifndef QNN_LOWERING_OPTMAIN_H
#define QNN_LOWERING_OPTMAIN_H

namespace qnn {
/// The whole of qnn-opt. Returns its exit code.
int optMain(int argc, char **argv);
} // namespace qnn

/// The same, as the bindings' shared library exports it.
extern "C" __attribute__((visibility("default"))) int qnnOptMain(int argc, char **argv);

#endif // QNN_LOWERING_OPTMAIN_H
