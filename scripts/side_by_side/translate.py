"""Turns a graph file into Python source, so that every peer runs the very text that tjit does.

The source defines `first_values()`, which evaluates each `init`, and `step`, which takes the inputs, weights and state
and returns the outputs and the next state. It takes its functions from the namespace that it is run in. Groups,
routines and files are not translated.
"""

import ast
import graphlib
import textwrap
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Statement:
    source: str
    uses: frozenset[str]


class GradientFinder(ast.NodeTransformer):
    """Replaces each `grad(loss, x)` with a name, so that one backward pass can serve them all."""

    def __init__(self) -> None:
        self.variables: dict[str, list[str]] = {}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("grad"), [ast.Name(loss), ast.Name(variable)]):
                if variable not in self.variables.setdefault(loss, []):
                    self.variables[loss].append(variable)
                return ast.Name(f"d_{loss}_d_{variable}")
        return self.generic_visit(node)


def names_in(tree: ast.AST) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def function(signature: str, statements: dict[str, Statement], results: Iterable[str], returned: str) -> Statement:
    """A function of those statements that `results` need, each after the ones that it uses."""
    arguments = names_in(ast.parse(signature[signature.index("(") :]))
    needed: dict[str, frozenset[str]] = {}
    outside: set[str] = set()
    pending = list(results)
    while pending:
        name = pending.pop()
        if name in needed or name in arguments:
            continue
        if name in statements:
            needed[name] = statements[name].uses
            pending += sorted(needed[name])
        else:
            outside.add(name)
    order = graphlib.TopologicalSorter({name: sorted(uses) for name, uses in needed.items()}).static_order()
    body = [statements[name].source for name in order if name in needed] + [f"return {returned}"]
    return Statement(f"def {signature}:\n" + textwrap.indent("\n".join(body), "    "), frozenset(outside))


def listed(names: Iterable[str]) -> str:
    return "[" + ", ".join(names) + "]"


class Graph:
    def __init__(self, path: Path, settings: Iterable[str] = ()) -> None:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for name, number in (setting.split("=", 1) for setting in settings):
            if name not in tables.get("params", {}):
                raise ValueError(f"there is no param {name}")
            tables["params"][name] = ast.literal_eval(number)
        self.inputs: list[str] = list(tables.get("inputs", ()))
        self.weights: list[str] = list(tables.get("weights", ()))
        self.state: list[str] = list(tables.get("state", ()))
        self.outputs: list[str] = list(tables.get("outputs", ()))
        self.variables = self.inputs + self.weights + self.state
        self.results = self.outputs + self.state
        self.gradients = GradientFinder()

        statements = self.assignments(tables.get("params", {}) | tables.get("nodes", {}) | tables.get("outputs", {}))
        for signature, body in tables.get("functions", {}).items():
            local = {"returned": body} if isinstance(body, str) else {"returned": body.pop("return")} | body
            statements[signature.split("(")[0]] = function(signature, self.assignments(local), ["returned"], "returned")
        entries = tables.get("inputs", {}) | tables.get("weights", {}) | tables.get("state", {})
        if lacking := [name for name, entry in entries.items() if not isinstance(entry, dict) or "init" not in entry]:
            raise ValueError(f"{lacking[0]} has no init")
        inits = self.assignments({name: entry["init"] for name, entry in entries.items()})
        nexts = self.assignments({f"next_{name}": entries[name]["next"] for name in self.state})

        first_values = function("first_values()", statements | inits, self.variables, listed(self.variables))
        results = self.outputs + list(nexts)
        statements |= nexts | self.backward_passes(statements)
        step = function(f"step({', '.join(self.variables)})", statements, results, listed(results))
        self.source = f"{first_values.source}\n{step.source}\n"

    def assignments(self, expressions: dict[str, Any]) -> dict[str, Statement]:
        trees = {name: self.gradients.visit(ast.parse(f"({text})", mode="eval")) for name, text in expressions.items()}
        return {name: Statement(f"{name} = {ast.unparse(tree)}", names_in(tree)) for name, tree in trees.items()}

    def backward_passes(self, statements: dict[str, Statement]) -> dict[str, Statement]:
        """For each loss, a statement that gives both it and its gradients, in place of the one that gave it alone."""
        passes = {}
        for loss, variables in self.gradients.variables.items():
            forward = function(f"forward({', '.join(variables)})", statements, [loss], loss)
            slopes = [f"d_{loss}_d_{variable}" for variable in variables]
            call = f"{loss}, {listed(slopes)} = value_and_gradients(forward, {listed(variables)})"
            passes[loss] = Statement(f"{forward.source}\n{call}", forward.uses)
            passes |= dict.fromkeys(slopes, Statement("", frozenset([loss])))
        return passes

    def compiled(self, name: str, functions: dict[str, Any]) -> Callable[..., list[Any]]:
        """`first_values` or `step`, on a library's functions."""
        namespace: dict[str, Any] = {"nan": float("nan"), "inf": float("inf"), "fold": fold} | functions
        exec(self.source, namespace)
        result: Callable[..., list[Any]] = namespace[name]
        return result


def fold(advance: Callable[[Any, Any], Any], carried: Any, items: Iterable[Any]) -> Any:
    for item in items:
        carried = advance(carried, item)
    return carried
