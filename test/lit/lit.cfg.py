# lit test/lit [--param qnn_opt=PATH] [--param llvm_tools=DIR] [--param output=DIR]
#
# Without parameters, qnn-opt, FileCheck and `not` come from PATH, from beside this Python, or from
# the LLVM wheel that the build uses.
# ruff: noqa: F821

import atexit
import os
import shlex
import shutil
import sysconfig
import tempfile

import lit.formats

config.name = "qnn"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)

if "output" in lit_config.params:
    config.test_exec_root = os.path.abspath(lit_config.params["output"])
else:
    config.test_exec_root = tempfile.mkdtemp(prefix="qnn-lit-")
    atexit.register(shutil.rmtree, config.test_exec_root, ignore_errors=True)

folders = [
    lit_config.params.get("llvm_tools"),
    sysconfig.get_path("scripts"),
    config.environment["PATH"],
    os.path.join(sysconfig.get_path("platlib"), "llvm", "bin"),
]
path = os.pathsep.join(os.path.abspath(f) if f is folders[0] else f for f in folders if f)
config.environment["PATH"] = path


def find(tool, remedy):
    found = shutil.which(tool, path=path)
    if found is None:
        lit_config.fatal(f"cannot find {tool}; {remedy}")
    return os.path.abspath(found)


find("FileCheck", "pass --param llvm_tools=DIR")
qnn_opt = find(lit_config.params.get("qnn_opt", "qnn-opt"), "pass --param qnn_opt=PATH")
config.substitutions.append((r"(?<![\w/.-])qnn-opt(?![\w/.-])", shlex.quote(qnn_opt)))
