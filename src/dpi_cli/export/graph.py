"""A controller's step as a graph of vector operations, recorded by running it on symbols."""

import collections
import dataclasses
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpi_cli.policies.deployment import Deployment

FUNCTIONS = ("tanh", "abs", "sin", "cos", "floor")
ELEMENTWISE = ("add", "subtract", "multiply", "divide", "minimum", "maximum", *FUNCTIONS, "select")
"""`select(a, b, x, y)` is x where a < b, and otherwise y. An operand of width 1 is broadcast."""
NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "minimum": np.inf, "maximum": -np.inf}


class Less(NamedTuple):
    smaller: Any
    larger: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Symbol:
    """A float32 vector. Its operands are symbols or constant arrays. This module is its array namespace."""

    operation: str
    operands: tuple[Any, ...]
    width: int

    __array_ufunc__ = None  # so that NumPy leaves `constant + symbol` to the reflected methods

    def __array_namespace__(self) -> Any:
        return sys.modules[__name__]

    def __add__(self, other: Any) -> Symbol:
        return _elementwise("add", self, other)

    def __sub__(self, other: Any) -> Symbol:
        return _elementwise("subtract", self, other)

    def __mul__(self, other: Any) -> Symbol:
        return _elementwise("multiply", self, other)

    def __truediv__(self, other: Any) -> Symbol:
        return _elementwise("divide", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: Any) -> Less:
        return Less(self, other)

    def __matmul__(self, matrix: Any) -> Any:
        matrix = np.asarray(matrix, np.float32)
        if not matrix.any():
            return np.zeros(matrix.shape[1], np.float32)
        if np.isin(matrix, (0, 1)).all() and (matrix.sum(0) == 1).all():
            return self._take(matrix.argmax(0))
        return Symbol("matmul", (self, matrix), matrix.shape[1])

    def __getitem__(self, index: tuple[Any, slice]) -> Any:
        indices = np.arange(self.width)[index[-1]]
        return self._take(indices) if len(indices) else np.zeros(0, np.float32)

    def astype(self, dtype: Any) -> Symbol:
        return self

    def _take(self, indices: np.ndarray) -> Symbol:
        return self if np.array_equal(indices, range(self.width)) else Symbol("take", (self, indices), len(indices))


def _elementwise(operation: str, *operands: Any) -> Any:
    values = [item if isinstance(item, Symbol) else np.atleast_1d(np.asarray(item, np.float32)) for item in operands]
    width = max(item.width if isinstance(item, Symbol) else len(item) for item in values)
    first, last = values[0], values[-1]
    is_neutral = operation in NEUTRAL and isinstance(last, np.ndarray) and (last == NEUTRAL[operation]).all()
    if is_neutral and isinstance(first, Symbol) and first.width == width:
        return first
    return Symbol(operation, tuple(values), width)


def minimum(first: Any, second: Any) -> Symbol:
    return _elementwise("minimum", first, second)


def maximum(first: Any, second: Any) -> Symbol:
    return _elementwise("maximum", first, second)


tanh, abs, sin, cos, floor = (functools.partial(_elementwise, name) for name in FUNCTIONS)


def isfinite(constant: np.ndarray) -> np.ndarray:
    return np.isfinite(constant)


def where(condition: Less | np.ndarray, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, np.ndarray):
        return if_true if condition.all() else where(Less(0.5, condition), if_true, if_false)
    return _elementwise("select", *condition, if_true, if_false)


def concat(parts: Sequence[Any], axis: int) -> Symbol:
    symbols = tuple(part for part in parts if isinstance(part, Symbol) or len(part))
    return symbols[0] if len(symbols) == 1 else Symbol("concat", symbols, sum(part.width for part in symbols))


def argmax(values: Symbol, axis: int, keepdims: bool) -> Symbol:
    return Symbol("argmax", (values,), 1)


class Graph(NamedTuple):
    inputs: Symbol
    state: Symbol | None
    outputs: Symbol
    next_state: Symbol | None
    nodes: list[Symbol]
    """Each after its operands, and without the two inputs."""

    def statements(self) -> list[Symbol]:
        """The nodes that source code must name. Each of the others is used once, inside an elementwise expression."""
        users = collections.defaultdict(list)
        for node in self.nodes:
            for operand in node.operands:
                users[id(operand)].append(node)

        def is_inlined(node: Symbol) -> bool:
            own = users[id(node)]
            alike = len(own) == 1 and own[0].operation in ELEMENTWISE and own[0].width == node.width
            return alike and node.operation in ELEMENTWISE and node not in (self.outputs, self.next_state)

        return [node for node in self.nodes if not is_inlined(node)]


def expression(node: Symbol, forms: Mapping[str, str], named: Callable[[Any], str | None]) -> str:
    """Source code for an elementwise node. `named` gives the text of a constant or a named node, and otherwise None."""
    return forms[node.operation].format(*(named(item) or expression(item, forms, named) for item in node.operands))


def trace(deployment: Deployment) -> Graph:
    inputs: Any = Symbol("input", (), len(deployment.input_names))
    state: Any = Symbol("input", (), deployment.state_size) if deployment.state_size else None
    results: Any = deployment.step(inputs, state or np.zeros(0, np.float32))
    outputs, next_state, nodes = results[0], state and results[1], {}

    def visit(node: Any) -> None:
        if isinstance(node, Symbol) and node.operands and node not in nodes:
            for operand in node.operands:
                visit(operand)
            nodes[node] = None

    visit(outputs)
    visit(next_state)
    return Graph(inputs, state, outputs, next_state, list(nodes))
