"""Compiles the functions that only kernels call, without making machine code for each.

numba optimises every function with all that it calls, and generates code for it, again at each
level of nesting. Only the outermost copy ever runs, so the others are left out.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """Once it is finished, numba asks only to set a variable in code that does not exist."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        name = self.state.func_id.func_qualname
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), name)
        return super().define_pipelines()
