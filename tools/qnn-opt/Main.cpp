#include "lowering/OptMain.h"

int main(int argc, char **argv) {
#ifdef QNN_SHARED_COMPILER
  return qnnOptMain(argc, argv);
#else
  return qnn::optMain(argc, argv);
#endif
}
