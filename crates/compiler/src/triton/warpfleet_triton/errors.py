"""Turns an exception into a message at a line of the user's Python."""

import gc
import inspect
import re
import traceback
from dataclasses import dataclass

from triton.compiler.errors import CompilationError
from triton.runtime.jit import JITFunction

from .partial_module import PartialModule

MAX_MESSAGE_LINES = 12


class BadCall(Exception):
    """The benchmark file does not fit the kernel."""


class Unknowable(BaseException):
    """The file asks for what cannot be known here. It is no `Exception`, so that the file cannot catch it and guess."""


@dataclass
class Failure:
    message: str
    file: str | None = None
    line: int | None = None


def describe(error: BaseException, modules: list[PartialModule], log: str) -> Failure:
    """`log` is what the compiler has printed meanwhile."""
    if isinstance(error, BadCall):
        return Failure(str(error))
    if isinstance(error, SyntaxError) and error.filename not in (None, "<benchmark>"):
        return Failure(f"SyntaxError: {error.msg}", error.filename, error.lineno)

    files = {str(module.path) for module in modules}
    failure = Failure(message_of(error))
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename in files:
            failure.file = frame.filename
            failure.line = frame.lineno

    # The causes lead from the kernel to the function that it calls, and so on to the fault.
    cause: BaseException | None = error
    while isinstance(cause, CompilationError):
        locate_in_kernel(failure, cause, files)
        failure.message = cause.error_message or message_of(cause.__cause__ or cause)
        cause = cause.__cause__

    # The later stages only print their errors.
    printed = re.search(r"^(.+):(\d+):\d+: error: (.+)$", log, re.MULTILINE)
    if printed and failure.file is None:
        failure = Failure(printed[3], printed[1], int(printed[2]))

    if earlier := why_undefined(failure, modules):
        return describe(earlier, modules, "") if earlier is not error else failure
    failure.message = "\n  ".join(failure.message.strip().splitlines()[:MAX_MESSAGE_LINES])
    return failure


def message_of(error: BaseException) -> str:
    if isinstance(error, Unknowable):
        return str(error)
    assembler_errors = re.findall(r"^ptxas.*(?:error|fatal) *: (.+)$", str(error), re.MULTILINE)
    if assembler_errors:
        return f"ptxas: {assembler_errors[0]}"
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def locate_in_kernel(failure: Failure, error: CompilationError, files: set[str]) -> None:
    """Triton's error has only the text of a function, and a line that counts from its `def`."""
    for function in gc.get_objects():
        if issubclass(type(function), JITFunction) and function.src == error.src:
            file = function.fn.__code__.co_filename
            if file in files:
                lines, first_line = inspect.getsourcelines(function.fn)
                decorator_lines = len(lines) - len(function.src.splitlines())
                failure.file = file
                failure.line = first_line + decorator_lines + getattr(error.node, "lineno", 1) - 1


def why_undefined(failure: Failure, modules: list[PartialModule]) -> BaseException | None:
    """A name may be undefined because the statement that defines it has failed."""
    undefined = re.search(r"(\w+)'? is not defined", failure.message)
    for module in modules:
        if undefined and str(module.path) == failure.file:
            return module.failures.get(undefined[1])
    return None
