// qnn._call: what running a model needs that Python cannot do, or cannot do quickly.

#include <Python.h>

#include <cstdint>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace {

/// The run-time's `qnn_call`, as docs/file-format.md specifies it.
struct Call {
  const void *sizes;
  void *const *inputs;
  void *const *outputs;
  void *timestamps;
  int64_t step;
  int64_t detail;
};

using RunFunction = int32_t (*)(void *executor, const void *program, Call *call);

/// Keeps buffers from moving or being freed while the GIL is released.
class Buffers {
public:
  explicit Buffers(size_t capacity) {
    views.reserve(capacity);
    addresses.reserve(capacity);
  }
  Buffers(const Buffers &) = delete;
  Buffers &operator=(const Buffers &) = delete;
  ~Buffers() {
    for (Py_buffer &view : views)
      PyBuffer_Release(&view);
  }

  bool add(PyObject *object, int flags) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, flags) != 0)
      return false;
    views.push_back(view);
    addresses.push_back(view.buf);
    return true;
  }

  bool addEach(PyObject *list, int flags) {
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(list); ++index)
      if (!add(PyList_GET_ITEM(list, index), flags))
        return false;
    return true;
  }

  void *const *data() const { return addresses.data(); }

private:
  std::vector<Py_buffer> views;
  std::vector<void *> addresses;
};

PyObject *run(PyObject * /*module*/, PyObject *arguments) {
  unsigned long long function = 0, executor = 0, program = 0;
  PyObject *sizes = nullptr, *inputs = nullptr, *outputs = nullptr, *timestamps = nullptr;
  if (!PyArg_ParseTuple(arguments, "(KKK)OO!O!O", &function, &executor, &program, &sizes,
                        &PyList_Type, &inputs, &PyList_Type, &outputs, &timestamps))
    return nullptr;

  Py_ssize_t inputCount = PyList_GET_SIZE(inputs), outputCount = PyList_GET_SIZE(outputs);
  bool timed = timestamps != Py_None;
  Buffers buffers(inputCount + outputCount + 2);
  if (!buffers.add(sizes, PyBUF_SIMPLE) || !buffers.addEach(inputs, PyBUF_SIMPLE) ||
      !buffers.addEach(outputs, PyBUF_WRITABLE) ||
      (timed && !buffers.add(timestamps, PyBUF_WRITABLE)))
    return nullptr;
  void *const *inputList = buffers.data() + 1, *const *outputList = inputList + inputCount;
  Call call{
      *buffers.data(), inputList, outputList, timed ? outputList[outputCount] : nullptr, 0, 0};

  // NOLINTBEGIN(performance-no-int-to-ptr): the addresses come from the loader, in Python
  PyThreadState *state = PyEval_SaveThread();
  int32_t status = reinterpret_cast<RunFunction>(function)(
      reinterpret_cast<void *>(executor), reinterpret_cast<const void *>(program), &call);
  PyEval_RestoreThread(state);
  // NOLINTEND(performance-no-int-to-ptr)

  if (status == 0)
    Py_RETURN_NONE;
  return Py_BuildValue("iLL", status, static_cast<long long>(call.step),
                       static_cast<long long>(call.detail));
}

/// Native resources belong to capsules, not to objects with `__del__`: the collector runs the
/// finalizers of a cycle in any order, and could unmap code that another is about to call.
struct Release {
  void (*function)(uintptr_t, size_t);
  uintptr_t address;
  size_t size;
  PyObject *dependency;
};

void release(PyObject *capsule) {
  auto *pending = static_cast<Release *>(PyCapsule_GetPointer(capsule, nullptr));
  pending->function(pending->address, pending->size);
  Py_DECREF(pending->dependency);
  PyMem_Free(pending);
}

PyObject *owner(PyObject * /*module*/, PyObject *arguments) {
  unsigned long long function = 0, address = 0, size = 0;
  PyObject *dependency = nullptr;
  if (!PyArg_ParseTuple(arguments, "KKKO", &function, &address, &size, &dependency))
    return nullptr;
  auto *pending = static_cast<Release *>(PyMem_Malloc(sizeof(Release)));
  PyObject *capsule = pending ? PyCapsule_New(pending, nullptr, release) : PyErr_NoMemory();
  if (!capsule) {
    PyMem_Free(pending);
    return nullptr;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *pending = {reinterpret_cast<decltype(Release::function)>(function), address, size, dependency};
  Py_INCREF(dependency);
  return capsule;
}

#if defined(__x86_64__)

struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Leaf cpuid(unsigned leaf, unsigned subleaf) {
  Leaf result;
  __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
  return result;
}

PyObject *cpuWords(PyObject * /*module*/, PyObject * /*unused*/) {
  Leaf basic = cpuid(1, 0), extended = cpuid(7, 0);
  Leaf newer = extended.eax >= 1 ? cpuid(7, 1) : Leaf();
  unsigned savedRegisters = 0, high = 0;
  if (basic.ecx & bit_OSXSAVE)
    asm volatile("xgetbv" : "=a"(savedRegisters), "=d"(high) : "c"(0));
  return Py_BuildValue("IIIII", basic.ecx, extended.ebx, extended.ecx, newer.eax, savedRegisters);
}

#else

PyObject *cpuWords(PyObject * /*module*/, PyObject * /*unused*/) {
  return Py_BuildValue("kk", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
}

#endif

PyObject *flushInstructionCache(PyObject * /*module*/, PyObject *code) {
  Py_buffer view;
  if (PyObject_GetBuffer(code, &view, PyBUF_SIMPLE) != 0)
    return nullptr;
  char *begin = static_cast<char *>(view.buf);
  __builtin___clear_cache(begin, begin + view.len);
  PyBuffer_Release(&view);
  Py_RETURN_NONE;
}

PyMethodDef methods[] = {
    {"run", run, METH_VARARGS, nullptr},
    {"owner", owner, METH_VARARGS, nullptr},
    {"cpu_words", cpuWords, METH_NOARGS, nullptr},
    {"flush_instruction_cache", flushInstructionCache, METH_O, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "qnn._call", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

} // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python dictates the name
PyMODINIT_FUNC PyInit__call() { return PyModuleDef_Init(&definition); }
