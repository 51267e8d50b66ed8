"""Splits a Python file into its top-level statements, and finds the global names that each reads and writes."""

import ast
import builtins
import symtable
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

# A `from module import *` becomes a call of this function, which imports only the names that are wanted.
STAR_IMPORT = "__import_wanted__"
# These change their object, whoever owns it.
MUTATING_METHODS = {
    *("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse"),
    *("add", "discard", "update", "setdefault", "register"),
}
LOGGING_METHODS = {"debug", "info", "warning", "error", "exception", "critical", "log"}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    # The names that it binds, or whose objects it changes.
    writes: set[str]
    # What it changes in other modules, such as `sys.path`.
    foreign_writes: set[str]
    # What it calls in other modules for the effect alone, such as `settings.set_rounds`.
    foreign_calls: set[str] = field(default_factory=set)
    # Those of the calls that it makes itself and not through a function, each with its first name in this file.
    roots_of_calls: dict[str, str] = field(default_factory=dict)

    @cached_property
    def has_star_import(self) -> bool:
        return any(isinstance(node, ast.Name) and node.id == STAR_IMPORT for node in executed_nodes(self.node))

    @property
    def jit_functions(self) -> list[str]:
        functions = [node for node in executed_nodes(self.node) if isinstance(node, FUNCTIONS)]
        return [node.name for node in functions if any("jit" in ast.unparse(each) for each in node.decorator_list)]

    @cached_property
    def scope(self) -> symtable.SymbolTable:
        return symtable.symtable(ast.unparse(self.node), "<statement>", "exec")

    @cached_property
    def reads_at_once(self) -> set[str]:
        names = {symbol.get_name() for symbol in self.scope.get_symbols() if symbol.is_referenced()}
        for node in executed_nodes(self.node):
            if isinstance(node, ast.AugAssign | ast.Delete):
                names |= names_in(node)
        for node in executed_nodes(self.node):
            if isinstance(node, ast.For):
                names -= names_in(node.target) - names_in(node.iter)
        return names

    @cached_property
    def reads_when_called(self) -> set[str]:
        """The global names in the bodies of its functions and classes."""
        names = set()
        scopes = list(self.scope.get_children())
        while scopes:
            scope = scopes.pop()
            names |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
            scopes += scope.get_children()
        return names


def names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def executed_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Walks a statement, but not the bodies of what it defines, nor the variables of its comprehensions."""
    yield node
    if isinstance(node, DEFINITIONS):
        children: list[ast.AST] = list(node.decorator_list)
    elif isinstance(node, ast.comprehension):
        children = [node.iter, *node.ifs]
    else:
        children = [] if isinstance(node, ast.Lambda) else list(ast.iter_child_nodes(node))
    for child in children:
        yield from executed_nodes(child)


def bound_names(node: ast.AST) -> list[str]:
    if isinstance(node, DEFINITIONS):
        return [node.name]
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    return []


def changed_path(node: ast.AST) -> list[str]:
    """Gives `a`, `b` for `a.b = 1`, `a.b[0] = 1` and `a.b.append(1)`, and nothing for a node that changes no object."""
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return path_of(node)
    called = called_path(node)
    return called[:-1] if called and called[-1] in MUTATING_METHODS else []


def called_path(node: ast.AST) -> list[str]:
    """Gives `a`, `b` for a call `a.b(1)` whose value is not used, unless it launches a kernel."""
    if not isinstance(node, ast.Expr) or not isinstance(node.value, ast.Call):
        return []
    call = node.value
    path = path_of(call.func)
    has_grid = any(keyword.arg == "grid" for keyword in call.keywords)
    is_launch = isinstance(call.func, ast.Subscript) or has_grid and path[-1:] in (["run"], ["warmup"])
    return [] if is_launch else path


def path_of(target: ast.expr) -> list[str]:
    """Gives `a`, `b`, `c` for `a.b[0].c` and for `a.b().c`."""
    attributes: list[str] = []
    while isinstance(target, ast.Attribute | ast.Subscript | ast.Call):
        if isinstance(target, ast.Attribute):
            attributes.insert(0, target.attr)
        target = target.func if isinstance(target, ast.Call) else target.value
    return [target.id, *attributes] if isinstance(target, ast.Name) else []


class FileAnalysis:
    def __init__(self, tree: ast.Module, package: str, call_matters: Callable[[str], bool]) -> None:
        """`call_matters` tells from a function's full name whether a call into another module may change a kernel."""
        self.tree = tree
        self.call_matters = call_matters
        # The full name of each thing that the file imports, by its name in the file.
        self.imports: dict[str, str] = {}
        self.functions: dict[str, ast.FunctionDef | ast.AsyncFunctionDef] = {}
        self.star_modules: list[str] = []
        for node in executed_nodes(tree):
            if isinstance(node, FUNCTIONS):
                self.functions[node.name] = node
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    name = bound_names(alias)[0]
                    self.imports[name] = alias.name if alias.asname else name
            elif isinstance(node, ast.ImportFrom):
                parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
                module = ".".join(filter(None, [parent, node.module]))
                for alias in node.names:
                    if alias.name == "*":
                        self.star_modules.append(module)
                    else:
                        self.imports[bound_names(alias)[0]] = f"{module}.{alias.name}"

    def statements(self) -> list[Statement]:
        return [self.statement(node) for node in self.simplified(self.tree.body)]

    def statement(self, tree: ast.stmt) -> Statement:
        statement = Statement(tree, set(), set())
        called = set()
        for node in executed_nodes(tree):
            statement.writes.update(bound_names(node))
            self.add_change(statement, changed_path(node))
            if path := called_path(node):
                self.add_call(statement, path)
                statement.roots_of_calls |= dict.fromkeys(self.foreign_functions(path), path[0])
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                called.add(node.id)
            if isinstance(node, ast.Call):
                for path in self.changed_arguments(node):
                    self.add_change(statement, path)
            # A loop that changes its items changes the list that holds them.
            if isinstance(node, ast.For):
                paths = [changed_path(each) or self.receiver(called_path(each)) for each in executed_nodes(node)]
                changed = {path[0] for path in paths if path}
                if changed & names_in(node.target):
                    statement.writes |= names_in(node.iter) - self.imports.keys() - vars(builtins).keys()

        # A function may write global names, and so may the functions that it calls.
        seen: set[str] = set()
        while unseen := (called & self.functions.keys()) - seen:
            for name in unseen:
                seen.add(name)
                called |= self.add_effects(statement, self.functions[name])
        return statement

    def add_effects(self, statement: Statement, function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str]:
        """Adds what a function writes, and returns the global names that it mentions."""
        nodes = list(ast.walk(function))
        declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        local = {name for node in nodes for name in bound_names(node)} - declared
        local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        statement.writes |= declared
        for path in map(changed_path, nodes):
            # What a function sets in another module is as a rule meant for a test that it runs.
            if path and path[0] not in local and path[0] not in self.imports:
                statement.writes.add(path[0])
        for path in map(called_path, nodes):
            if path and path[0] not in local:
                self.add_call(statement, path)
        return {node.id for node in nodes if isinstance(node, ast.Name)} - local

    def changed_arguments(self, call: ast.Call) -> list[list[str]]:
        """Gives the arguments whose objects are changed by the called function, if that is one of this file's."""
        function = self.functions.get(call.func.id) if isinstance(call.func, ast.Name) else None
        if function is None:
            return []
        changed = {path[0] for path in map(changed_path, ast.walk(function)) if path}
        parameters = [parameter.arg for parameter in function.args.posonlyargs + function.args.args]
        arguments = dict(zip(parameters, call.args, strict=False))
        arguments |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        named = [value for name, value in arguments.items() if name in changed and not isinstance(value, ast.Call)]
        return list(map(path_of, named))

    def add_change(self, statement: Statement, path: list[str]) -> None:
        if path and path[0] in self.imports:
            statement.foreign_writes.add(".".join([self.imports[path[0]], *path[1:]]))
        elif path:
            statement.writes.add(path[0])

    def add_call(self, statement: Statement, path: list[str]) -> None:
        statement.foreign_calls.update(filter(self.call_matters, self.foreign_functions(path)))
        if path[0] not in self.imports:
            self.add_change(statement, self.receiver(path))

    def foreign_functions(self, called: list[str]) -> list[str]:
        """Gives the full names that a called function may have in other modules."""
        if called[0] in self.imports:
            return [".".join([self.imports[called[0]], *called[1:]])]
        if called[0] in self.functions or called[0] in vars(builtins) or called[0] == STAR_IMPORT:
            return []
        return [".".join([module, *called]) for module in self.star_modules]

    def receiver(self, called: list[str]) -> list[str]:
        """Gives the object that a method may change. A function's methods, as in `benchmark.run()`, only use it."""
        if not called or called[0] in self.functions or called[-1] in LOGGING_METHODS:
            return []
        return called[:-1]

    def simplified(self, body: list[ast.stmt], is_tried: bool = False) -> list[ast.stmt]:
        """Gives each imported name a statement of its own, and drops a script's main part and the calls that write no name.

        Under `try`, such calls stay, since what follows may depend on whether they fail.
        """
        kept: list[ast.stmt] = []
        for node in body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                kept += [import_of(node, alias) for alias in node.names]
            elif isinstance(node, ast.If) and is_main_test(node.test):
                kept += self.simplified(node.orelse, is_tried)
            elif isinstance(node, ast.Expr | ast.Assert) and not is_tried:
                statement = self.statement(node)
                kept += [node] if statement.writes or statement.foreign_writes or statement.foreign_calls else []
            else:
                if not isinstance(node, DEFINITIONS):
                    self.simplify_blocks(node, is_tried or isinstance(node, ast.Try))
                kept.append(node)
        return kept

    def simplify_blocks(self, node: ast.AST, is_tried: bool) -> None:
        for part in ("body", "orelse", "finalbody"):
            if block := getattr(node, part, None):
                setattr(node, part, self.simplified(block, is_tried) or [ast.copy_location(ast.Pass(), block[0])])
        for handler in getattr(node, "handlers", []):
            self.simplify_blocks(handler, is_tried=False)


def is_main_test(test: ast.expr) -> bool:
    return ast.unparse(test) in ("__name__ == '__main__'", "'__main__' == __name__")


def import_of(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
    single: ast.stmt
    if isinstance(node, ast.Import):
        single = ast.Import([alias])
    elif alias.name == "*":
        module = ast.Constant("." * node.level + (node.module or ""))
        single = ast.Expr(ast.Call(ast.Name(STAR_IMPORT, ast.Load()), [module], []))
    else:
        single = ast.ImportFrom(node.module, [alias], node.level)
    return ast.fix_missing_locations(ast.copy_location(single, node))
