"""Compiles the kernels with the LLVM in llvmlite's wheel, and loads their machine code into the process."""

import functools
import hashlib
from pathlib import Path
from typing import Any

from ..code_cache import cached_code
from .instruction_sets import InstructionSet

FOLDER = Path(__file__).parent
# The machine code follows from these, and from the files in source/.
DEFINING_FILES = (
    "instruction_sets.py",
    "layout.py",
    "library.py",
    "operations.py",
    "sequence_layout.py",
    "../quantized.py",
    "../sampling.py",
    "../wide_sampling.py",
)


class Library:
    """The kernels for one instruction set. Their addresses are valid while this object lives."""

    def __init__(self, instruction_set: InstructionSet) -> None:
        import llvmlite
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.check_jit_execution()  # SELinux and other policies may forbid executable memory
        triple = llvm.get_process_triple()
        machine = target_machine(instruction_set, triple)
        key = f"{llvmlite.__version__} {llvm.llvm_version_info} {triple} {instruction_set} {_source_digest()}"
        code = cached_code("cpu", key, lambda: machine.emit_object(parsed_module(instruction_set, machine)))

        self.instruction_set = instruction_set
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._code = code  # LLVM reads it in place
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._addresses: dict[str, int] = {}

    def address(self, kernel: str) -> int:
        if kernel not in self._addresses:
            address = self._engine.get_function_address(f"mosstts_{kernel}")
            if not address:
                raise RuntimeError(f"the compiled code lacks the kernel {kernel}")
            self._addresses[kernel] = address
        return self._addresses[kernel]


@functools.cache
def load(instruction_set: InstructionSet) -> Library:
    return Library(instruction_set)


def target_machine(instruction_set: InstructionSet, triple: str) -> Any:
    import llvmlite.binding as llvm

    features = ",".join(f"+{feature}" for feature in instruction_set.features)
    return llvm.Target.from_triple(triple).create_target_machine(features=features, opt=2, jit=True)


def parsed_module(instruction_set: InstructionSet, machine: Any) -> Any:
    """The kernels, ready for `machine`. LLVM's optimiser is not run, since it would turn loops into library calls."""
    import llvmlite.binding as llvm

    from .source.module import write_module

    module = llvm.parse_assembly(write_module(instruction_set))
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    return module


def _source_digest() -> str:
    """Hashing the files is far quicker than writing the IR to hash that."""
    digest = hashlib.sha256()
    for path in [*(FOLDER / name for name in DEFINING_FILES), *sorted(FOLDER.glob("source/*.py"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()
