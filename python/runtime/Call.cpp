// qnn._call: the run-time, and what else running a model needs that Python cannot do quickly.

#include <Python.h>

#include "runtime/abi.h"

#include <array>
#include <memory>
#include <pthread.h>
#include <vector>

namespace {

struct Dereference {
  void operator()(PyObject *object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Dereference>;

template <typename T>
T *unwrap(PyObject *capsule, const char *name) {
  return static_cast<T *>(PyCapsule_GetPointer(capsule, name));
}

/// A capsule that owns `value`, which is null if memory was short.
template <typename T, void (*destroy)(T *)>
PyObject *wrap(T *value, const char *name) {
  if (!value)
    return PyErr_NoMemory();
  PyObject *capsule = PyCapsule_New(
      value, name, [](PyObject *self) { destroy(unwrap<T>(self, PyCapsule_GetName(self))); });
  if (!capsule)
    destroy(value);
  return capsule;
}

/// A program, with what its calls need from Python.
struct Program {
  qnn_program native;
  qnn_executor *executor;
  int64_t memoryLimit, smallestLarge;
  PyObject *dtypes, *makeSmall, *makeLarge;
  /// Keeps all of the above alive.
  Reference arguments;
};

void destroyProgram(Program *program) { delete program; }

/// Python runs signal handlers on this thread alone.
unsigned long mainThread;

/// numpy's limit.
using Shape = std::array<int64_t, 64>;

class Call {
public:
  /// `sinks` is null, or a route's tuple with a number for each output that is state.
  Call(const Program &program, qnn_cache *cache, PyObject *sinks = nullptr)
      : program(program), table(*program.native.table), sinks(sinks),
        words(new int64_t[table.registers + table.inputs + table.outputs]) {
    call.registers = words.get();
    call.tensors = reinterpret_cast<void **>(words.get() + table.registers);
    call.memory_limit = program.memoryLimit;
    call.cache = cache;
    call.context = this;
    views.reserve(table.inputs + table.outputs + 1);
  }
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;
  ~Call() {
    for (Py_buffer &view : views)
      PyBuffer_Release(&view);
  }

  qnn_status plan(PyObject *inputs) {
    if (!PyList_Check(inputs) || PyList_GET_SIZE(inputs) != table.inputs) {
      PyErr_SetString(PyExc_TypeError, "expected a list with a value for each input");
      return QNN_WRONG_SHAPE;
    }
    qnn_begin(&program.native, &call);
    for (int64_t port = 0; port < table.inputs; ++port)
      if (!bindInput(port, PyList_GET_ITEM(inputs, port)))
        return QNN_WRONG_SHAPE;
    return qnn_plan_call(&program.native, &call);
  }

  qnn_status run(PyObject *profile) {
    if (profile != Py_None) {
      Py_buffer *view = hold(profile, PyBUF_WRITABLE);
      if (!view || view->len != table.steps * static_cast<int64_t>(sizeof(qnn_step_profile)))
        return QNN_WRONG_SHAPE;
      call.profile = static_cast<qnn_step_profile *>(view->buf);
    }
    outputs.reset(PyList_New(table.outputs));
    if (!outputs)
      return QNN_OUT_OF_MEMORY;
    for (int64_t output = 0; output < table.outputs; ++output) {
      int64_t port = table.inputs + output;
      call.tensors[port] = nullptr;
      if (!qnn_ports(&table)[port].late && !isKept(port) &&
          !(call.tensors[port] = allocate(output)))
        return QNN_OUT_OF_MEMORY;
    }
    call.deliver = deliver;
    if (PyThread_get_thread_ident() == mainThread)
      call.interrupted = interrupted;
    released = PyEval_SaveThread();
    qnn_status status = qnn_run(program.executor, &program.native, &call);
    PyEval_RestoreThread(released);
    return status;
  }

  /// The arrays, and the shapes of the caches that stayed in place.
  PyObject *takeOutputs() {
    for (int64_t output = 0; output < table.outputs; ++output) {
      if (PyList_GET_ITEM(outputs.get(), output))
        continue;
      PyObject *shape = shapeOf(table.inputs + output).first.release();
      if (!shape)
        return nullptr;
      PyList_SET_ITEM(outputs.get(), output, shape);
    }
    return outputs.release();
  }

  PyObject *failure(qnn_status status) const {
    if (PyErr_Occurred())
      return nullptr;
    return Py_BuildValue("iLL", status, static_cast<long long>(call.step),
                         static_cast<long long>(call.message));
  }

private:
  bool isKept(int64_t port) const { return call.cache && qnn_ports(&table)[port].kept >= 0; }

  /// Keeps a buffer from moving or being freed while the GIL is released.
  Py_buffer *hold(PyObject *object, int flags) {
    if (PyObject_GetBuffer(object, &views.emplace_back(), flags) == 0)
      return &views.back();
    views.pop_back();
    return nullptr;
  }

  bool bindInput(int64_t port, PyObject *value) {
    int64_t rank = qnn_ports(&table)[port].rank;
    call.tensors[port] = nullptr;
    if (!isKept(port)) {
      if (!PyTuple_CheckExact(value))
        return bindArray(port, value);
      call.tensors[port] = PyBytes_AS_STRING(PyTuple_GET_ITEM(value, 1));
      value = PyTuple_GET_ITEM(value, 0);
    }
    Shape shape;
    if (!PyTuple_Check(value) || PyTuple_GET_SIZE(value) != rank)
      return false;
    for (int64_t axis = 0; axis < rank; ++axis)
      shape[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(value, axis));
    return qnn_bind(&program.native, &call, port, shape.data());
  }

  bool bindArray(int64_t port, PyObject *array) {
    Py_buffer *view = hold(array, PyBUF_ND);
    if (!view || (view->len > 0 && reinterpret_cast<intptr_t>(view->buf) % view->itemsize != 0))
      return false;
    call.tensors[port] = view->buf;
    return view->ndim == qnn_ports(&table)[port].rank &&
           qnn_bind(&program.native, &call, port, view->shape);
  }

  /// A port's shape as a tuple, and its bytes.
  std::pair<Reference, int64_t> shapeOf(int64_t port) const {
    Shape shape;
    int64_t rank = qnn_ports(&table)[port].rank;
    int64_t bytes = qnn_shape_of(&program.native, &call, port, shape.data());
    Reference tuple(PyTuple_New(rank));
    for (int64_t axis = 0; tuple && axis < rank; ++axis) {
      if (PyObject *size = PyLong_FromLongLong(shape[axis]))
        PyTuple_SET_ITEM(tuple.get(), axis, size);
      else
        tuple.reset();
    }
    return {std::move(tuple), bytes};
  }

  /// Null with no exception means that there is no room for the output.
  void *allocate(int64_t output) {
    auto [shape, bytes] = shapeOf(table.inputs + output);
    if (!shape)
      return nullptr;
    if (sinks && PyLong_Check(PyTuple_GET_ITEM(sinks, output)) && bytes < program.smallestLarge) {
      Reference memory(PyBytes_FromStringAndSize(nullptr, bytes));
      PyObject *raw = memory ? PyTuple_Pack(2, shape.get(), memory.get()) : nullptr;
      PyList_SetItem(outputs.get(), output, raw);
      return raw ? PyBytes_AS_STRING(memory.get()) : nullptr;
    }
    PyObject *arguments[] = {shape.get(), PyTuple_GET_ITEM(program.dtypes, output)};
    PyObject *make = bytes < program.smallestLarge ? program.makeSmall : program.makeLarge;
    PyObject *array = PyObject_Vectorcall(make, arguments, 2, nullptr);
    if (!array) {
      if (PyErr_ExceptionMatches(PyExc_MemoryError) || PyErr_ExceptionMatches(PyExc_ValueError))
        PyErr_Clear();
      return nullptr;
    }
    PyList_SetItem(outputs.get(), output, array);
    Py_buffer *view = hold(array, PyBUF_WRITABLE);
    return view ? view->buf : nullptr;
  }

  static void *deliver(qnn_call *native, int64_t output) {
    auto &self = *static_cast<Call *>(native->context);
    PyEval_RestoreThread(self.released);
    void *memory = self.allocate(output);
    PyEval_SaveThread();
    return memory;
  }

  static bool interrupted(qnn_call *native) {
    PyEval_RestoreThread(static_cast<Call *>(native->context)->released);
    bool raised = PyErr_CheckSignals() != 0;
    PyEval_SaveThread();
    return raised;
  }

  const Program &program;
  const qnn_table &table;
  PyObject *sinks;
  /// The registers, and then the tensors' addresses.
  std::unique_ptr<int64_t[]> words;
  qnn_call call{};
  std::vector<Py_buffer> views;
  Reference outputs;
  PyThreadState *released = nullptr;
};

/// Takes the program, the inputs and the cache, and to do more than plan, the profile.
PyObject *callProgram(PyObject * /*module*/, PyObject *const *arguments, Py_ssize_t count) {
  if (count != 3 && count != 4)
    return PyErr_Format(PyExc_TypeError, "expected 3 or 4 arguments");
  auto *program = unwrap<Program>(arguments[0], "program");
  qnn_cache *cache = nullptr;
  if (!program || (arguments[2] != Py_None && !(cache = unwrap<qnn_cache>(arguments[2], "cache"))))
    return nullptr;
  Call call(*program, cache);
  qnn_status status = call.plan(arguments[1]);
  if (status == QNN_OK && count == 3)
    Py_RETURN_NONE;
  if (status == QNN_OK)
    status = call.run(arguments[3]);
  return status == QNN_OK ? call.takeOutputs() : call.failure(status);
}

/// A new reference to the feed for a route's `(name, dtype)`, or null unless it is such an array.
PyObject *plainFeed(PyObject *feeds, PyObject *source, PyObject *arrayType) {
  static PyObject *const dtypeName = PyUnicode_InternFromString("dtype");
  Reference feed(Py_XNewRef(PyDict_GetItem(feeds, PyTuple_GET_ITEM(source, 0))));
  if (!feed || reinterpret_cast<PyObject *>(Py_TYPE(feed.get())) != arrayType)
    return nullptr;
  Reference dtype(PyObject_GetAttr(feed.get(), dtypeName));
  return dtype && PyObject_RichCompareBool(dtype.get(), PyTuple_GET_ITEM(source, 1), Py_EQ) == 1
             ? feed.release()
             : nullptr;
}

/// The inputs in order, or null unless `feeds` has just the plain arrays that `sources` name.
Reference routedInputs(PyObject *sources, PyObject *arrayType, PyObject *feeds, PyObject *state) {
  Py_ssize_t count = PyTuple_GET_SIZE(sources);
  if (!PyDict_CheckExact(feeds) || PyDict_GET_SIZE(feeds) + PyList_GET_SIZE(state) != count)
    return nullptr;
  Reference inputs(PyList_New(count));
  for (Py_ssize_t port = 0; inputs && port < count; ++port) {
    PyObject *source = PyTuple_GET_ITEM(sources, port);
    PyObject *value = PyLong_Check(source)
                          ? Py_XNewRef(PyList_GetItem(state, PyLong_AsSsize_t(source)))
                          : plainFeed(feeds, source, arrayType);
    if (!value)
      return nullptr;
    PyList_SET_ITEM(inputs.get(), port, value);
  }
  return inputs;
}

/// Takes the program, a route, the feeds, the state, the cache and the profile.
PyObject *stepProgram(PyObject * /*module*/, PyObject *const *arguments, Py_ssize_t count) {
  if (count != 6 || !PyTuple_Check(arguments[1]) || !PyList_Check(arguments[3]))
    return PyErr_Format(PyExc_TypeError, "expected 6 arguments, with a route and a list");
  auto *program = unwrap<Program>(arguments[0], "program");
  qnn_cache *cache = nullptr;
  if (!program || (arguments[4] != Py_None && !(cache = unwrap<qnn_cache>(arguments[4], "cache"))))
    return nullptr;
  PyObject *route = arguments[1], *sinks = PyTuple_GET_ITEM(route, 1), *state = arguments[3];
  Reference inputs =
      routedInputs(PyTuple_GET_ITEM(route, 0), PyTuple_GET_ITEM(route, 2), arguments[2], state);
  Call call(*program, cache, sinks);
  if (!inputs || call.plan(inputs.get()) != QNN_OK) {
    PyErr_Clear();
    Py_RETURN_NONE;
  }
  if (qnn_status status = call.run(arguments[5]); status != QNN_OK)
    return call.failure(status);
  Reference outputs(call.takeOutputs()), results(outputs ? PyDict_New() : nullptr);
  for (Py_ssize_t output = 0; results && output < PyTuple_GET_SIZE(sinks); ++output) {
    PyObject *sink = PyTuple_GET_ITEM(sinks, output);
    PyObject *value = PyList_GET_ITEM(outputs.get(), output);
    if (PyLong_Check(sink) ? PyList_SetItem(state, PyLong_AsSsize_t(sink), Py_NewRef(value))
                           : PyDict_SetItem(results.get(), sink, value))
      return nullptr;
  }
  return results.release();
}

PyObject *makeProgram(PyObject * /*module*/, PyObject *arguments) {
  qnn_program native{};
  long long memoryLimit = 0, smallestLarge = 0;
  PyObject *executor = nullptr, *dtypes = nullptr, *small = nullptr, *large = nullptr;
  PyObject *owners = nullptr;
  auto *address = +[](PyObject *number, void **pointer) -> int {
    *pointer = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
  };
  if (!PyArg_ParseTuple(arguments, "O(O&O&O&O&)OLO!(OOL)", &executor, address, &native.table,
                        address, &native.kernels, address, &native.native_plan, address,
                        &native.weights, &owners, &memoryLimit, &PyTuple_Type, &dtypes, &small,
                        &large, &smallestLarge))
    return nullptr;
  auto *pool = unwrap<qnn_executor>(executor, "executor");
  if (!pool)
    return nullptr;
  for (int64_t port = 0; port < native.table->inputs + native.table->outputs; ++port)
    if (qnn_ports(native.table)[port].rank > static_cast<int64_t>(Shape().size()))
      return PyErr_Format(PyExc_ValueError, "an input or output has more than 64 dimensions");
  return wrap<Program, destroyProgram>(new Program{native, pool, memoryLimit, smallestLarge, dtypes,
                                                   small, large, Reference(Py_NewRef(arguments))},
                                       "program");
}

PyObject *makeExecutor(PyObject * /*module*/, PyObject *threads) {
  int64_t count = PyLong_AsLongLong(threads);
  if (PyErr_Occurred())
    return nullptr;
  return wrap<qnn_executor, qnn_destroy_executor>(qnn_create_executor(count), "executor");
}

PyObject *makeCache(PyObject * /*module*/, PyObject *capsule) {
  auto *program = unwrap<Program>(capsule, "program");
  if (!program)
    return nullptr;
  qnn_cache *cache = qnn_create_cache(program->native.table->kept_blocks);
  return wrap<qnn_cache, qnn_destroy_cache>(cache, "cache");
}

PyObject *copyCache(PyObject * /*module*/, PyObject *capsule) {
  auto *cache = unwrap<qnn_cache>(capsule, "cache");
  return cache ? wrap<qnn_cache, qnn_destroy_cache>(qnn_copy_cache(cache), "cache") : nullptr;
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

PyObject *physicalMemory(PyObject * /*module*/, PyObject * /*unused*/) {
  return PyLong_FromLongLong(qnn_physical_memory());
}

PyObject *cpuWords(PyObject * /*module*/, PyObject * /*unused*/) {
  uint32_t words[QNN_CPU_WORDS];
  qnn_read_cpu_words(words);
  Reference tuple(PyTuple_New(QNN_CPU_WORDS));
  for (int index = 0; tuple && index < QNN_CPU_WORDS; ++index)
    PyTuple_SET_ITEM(tuple.get(), index, PyLong_FromUnsignedLong(words[index]));
  return PyErr_Occurred() ? nullptr : tuple.release();
}

PyObject *requestTiles(PyObject * /*module*/, PyObject * /*unused*/) {
  return PyBool_FromLong(qnn_request_tiles());
}

PyObject *flushInstructionCache(PyObject * /*module*/, PyObject *code) {
  Py_buffer view;
  if (PyObject_GetBuffer(code, &view, PyBUF_SIMPLE) != 0)
    return nullptr;
  char *begin = static_cast<char *>(view.buf);
  __builtin___clear_cache(begin, begin + view.len);
  PyBuffer_Release(&view);
  Py_RETURN_NONE;
}

int findMainThread(PyObject * /*module*/) {
  Reference threading(PyImport_ImportModule("threading"));
  Reference thread(threading ? PyObject_CallMethod(threading.get(), "main_thread", "") : nullptr);
  Reference identity(thread ? PyObject_GetAttrString(thread.get(), "ident") : nullptr);
  if (!identity)
    return -1;
  mainThread = PyLong_AsUnsignedLong(identity.get());
  pthread_atfork(nullptr, nullptr, [] { mainThread = PyThread_get_thread_ident(); });
  return PyErr_Occurred() ? -1 : 0;
}

const auto fastCall = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(callProgram));
const auto fastStep = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(stepProgram));

PyMethodDef methods[] = {
    {"executor", makeExecutor, METH_O, nullptr},
    {"program", makeProgram, METH_VARARGS, nullptr},
    {"check", fastCall, METH_FASTCALL, nullptr},
    {"run", fastCall, METH_FASTCALL, nullptr},
    {"step", fastStep, METH_FASTCALL, nullptr},
    {"cache", makeCache, METH_O, nullptr},
    {"copy_cache", copyCache, METH_O, nullptr},
    {"owner", owner, METH_VARARGS, nullptr},
    {"physical_memory", physicalMemory, METH_NOARGS, nullptr},
    {"cpu_words", cpuWords, METH_NOARGS, nullptr},
    {"request_tiles", requestTiles, METH_NOARGS, nullptr},
    {"flush_instruction_cache", flushInstructionCache, METH_O, nullptr},
    {nullptr, nullptr, 0, nullptr},
};

PyModuleDef_Slot slots[] = {{Py_mod_exec, reinterpret_cast<void *>(findMainThread)}, {0, nullptr}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "qnn._call", nullptr, 0, methods, slots, nullptr, nullptr, nullptr};

} // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python dictates the name
PyMODINIT_FUNC PyInit__call() { return PyModuleDef_Init(&definition); }
