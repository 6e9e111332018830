"""Writes random expressions and statements of given types, by filling in the grammars' templates.

A type is a tuple of a name and its parameters, such as `("list", ("int",))`.
"""

import ast
import dataclasses
import functools
import itertools
import re
import textwrap

from edge_values import EDGE_FLOATS, EDGE_INTS, EDGE_TEXTS, ORDINARY
from expression_grammar import EXPRESSIONS
from statement_grammar import STATEMENTS


@functools.cache
def parse_type(text):
    def convert(node):
        if isinstance(node, ast.Name):
            return (node.id,)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        return (node.value.id, *map(convert, parts))

    return convert(ast.parse(text, mode="eval").body)


def parse_types(text):
    return [parse_type(word) for word in text.split()]


_SEQUENCES = "str str bytes list[int] list[float] list[str] seq[int] seq[float]"
_CONTAINERS = f"{_SEQUENCES} dict[str,int] dict[int,float] set[int] set[str] list[list[int]]"
_ANY = f"""{"int float str " * 7} bool bool {_CONTAINERS} tuple[int,str] tuple[float,float]
    optional[int] optional[str] optional[float] Point Box Record list[tuple[str,int]]
    dict[str,list[int]] list[Point] tuple[list[int],list[int]]"""
TYPE_VARIABLES = {
    "T": parse_types(_ANY),
    "U": parse_types(_ANY),
    "S": parse_types("int int float float str str bool"),
    "N": parse_types("int float"),
    "M": parse_types("int float"),
    "K": parse_types("int int int str str str tuple[int,str]"),
    "O": parse_types("int int float float str str tuple[int,str] tuple[float,float]"),
    "X": parse_types("str str str str bytes"),
    "Q": parse_types(_SEQUENCES),
    "C": parse_types(_CONTAINERS),
}
_GLOBALS = {
    parse_type(text): name
    for name, text in re.findall(
        r"(\w+):(\S+)",
        """LIMIT:int SCALE:float VERBOSE:bool PREFIX:str MAGIC:bytes PRIMES:seq[int] CRATE:Box
        ENTRY:tuple[int,str] OFFSETS:list[int] WEIGHTS:list[float] NAMES:list[str] ORIGIN:Point
        CENTRES:list[tuple[float,float]] TRIANGLE:list[list[int]] STOP_WORDS:set[str]
        LUCKY:set[int] SCORES:dict[str,int] RATES:dict[int,float]""",
    )
}
_EDGE_LITERALS = {
    "int": EDGE_INTS,
    "float": [value for value in EDGE_FLOATS if value - value == 0],
    "str": EDGE_TEXTS,
}
_CONSTRUCTORS = {
    "Point": "Point({float}, {float}, {int})",
    "Box": "Box({int}, {float}, {str})",
    "Record": "{{'id': {int}, 'name': {str}, 'score': {float}}}",
}
# These make a value of the first type from a variable of the second, so that few are constant.
_DERIVED = {
    "int": {"float": "int({} % 50)", "bool": "int({})", "Point": "{}.tag", "Box": "{}.count"}
    | dict.fromkeys(["str", "bytes", "list", "seq", "dict", "set"], "len({})")
    | {"Record": "{}['id']", "optional": "int({} is None)"},
    "float": {"int": "({} / 4)", "Point": "{}.y", "Box": "{}.weight", "Record": "{}['score']"}
    | dict.fromkeys(["str", "bytes", "list", "seq", "dict", "set"], "(len({}) * 0.3)"),
    "bool": {"int": "({} % 3 > 0)", "float": "({} < 20)", "optional": "({} is not None)"}
    | dict.fromkeys(["str", "bytes", "list", "seq", "dict", "set"], "(len({}) > 2)"),
    "str": {"int": "str({})", "float": "repr({})", "Box": "{}.label", "Record": "{}['name']"},
    "bytes": {"str": "{}.encode()", "int": "str({}).encode()"},
}
# These are the roles that a variable may have, for each clause that picks an existing variable.
_ROLES = {"any": ("new", "fixed", "fresh", "temp"), "var": ("new",), "own": ("fresh",)}
_HOLE = re.compile(r"( *)`([^`]+)`")


@dataclasses.dataclass
class Rule:
    templates: list
    type: tuple | None = None
    weight: float = 1
    place: str | None = None
    variables: list = dataclasses.field(default_factory=list)


def _parse_rules(grammar, statements):
    for header, body in re.findall(r"^(\S.*)\n((?: .*\n)+)", grammar, re.MULTILINE):
        body = textwrap.dedent(body).strip()
        rule = Rule([body] if statements else re.split(r" ; |\n", body))
        for clause in header.split(", "):
            match clause.split():
                case "weight", weight:
                    rule.weight = float(weight)
                case "in", place:
                    rule.place = place
                case "local", name:
                    rule.variables.append(("local", name, None))
                case role, name, text:
                    rule.variables.append((role, name, parse_type(text)))
                case _:
                    rule.type = parse_type(clause)
        yield rule


_EXPRESSION_RULES = list(_parse_rules(EXPRESSIONS, statements=False))
_STATEMENT_RULES = list(_parse_rules(STATEMENTS, statements=True))


def _nesting(type_):
    return 1 + max(map(_nesting, type_[1:]), default=0)


def _fits(variable, type_):
    if variable in "TU":
        return type_[0] not in ("iter", "function", "options") and _nesting(type_) <= 3
    if variable in "QC" and type_[0] in ("list", "seq"):
        return True
    return type_ in TYPE_VARIABLES[variable]


def _unify(pattern, type_, bound):
    """Returns `bound` with the type variables that make `pattern` equal `type_`, or None."""
    name = pattern[0]
    if name in TYPE_VARIABLES:
        matches = bound[name] == type_ if name in bound else _fits(name, type_)
        return bound | {name: type_} if matches else None
    if name != type_[0] or len(pattern) != len(type_):
        return None
    for part, actual in zip(pattern[1:], type_[1:], strict=True):
        if (bound := _unify(part, actual, bound)) is None:
            return None
    return bound


@functools.cache
def _rules_for(type_):
    matches = [(rule, _unify(rule.type, type_, {})) for rule in _EXPRESSION_RULES]
    return [(rule, bound) for rule, bound in matches if bound is not None]


def _parts(type_):
    yield type_
    for part in type_[1:]:
        yield from _parts(part)


@dataclasses.dataclass(frozen=True)
class Scope:
    """Where code is being written. `variables` holds tuples of a name, a type and a role."""

    variables: tuple = ()
    result: tuple | None = None
    generator: bool = False
    may_return: bool = True
    in_loop: bool = False
    blocks: int = 0

    def plus(self, variables):
        return dataclasses.replace(self, variables=(*self.variables, *variables))

    def allows(self, place):
        places = {"loop": self.in_loop, "generator": self.generator, "top": not self.blocks}
        return (places | {None: True, "function": self.may_return and not self.generator})[place]


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self._numbers = itertools.count()

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def choose_type(self, variable, scope):
        """Returns a type for a type variable, and prefers those of the variables in scope."""
        parts = [part for _, type_, _ in scope.variables for part in _parts(type_)]
        near = [part for part in parts if _fits(variable, part) and _nesting(part) <= 2]
        return self.rng.choice(
            near if near and self.rng.random() < 0.6 else TYPE_VARIABLES[variable]
        )

    def expression(self, type_, scope, depth=2):
        if depth <= 0 or self.rng.random() < 0.15:
            return self._leaf(type_, scope)
        rules = _rules_for(type_)
        while rules:
            rule, bound = self.rng.choices(rules, [rule.weight for rule, _ in rules])[0]
            if filled := self._fill(rule, bound, scope, depth - 1):
                return f"({filled[0]})"
        return self._leaf(type_, scope)

    def clamped(self, type_, scope, depth=2):
        """Returns an expression whose size does not depend on the values of variables."""
        forms = {"int": "({} % 1009)", "float": "({} / 2)", "bool": "{}"}
        form = (forms | {"str": "{}[:20]", "bytes": "{}[:20]"}).get(type_[0])
        if form:
            return form.format(self.expression(type_, scope, depth))
        return self._construct(type_, lambda part: self.clamped(part, scope, 0))

    def literal(self, type_):
        kind = type_[0]
        if kind not in ORDINARY:
            return self._construct(type_, self.literal)
        edge = kind in _EDGE_LITERALS and self.rng.random() < 0.02
        return f"({self.rng.choice((_EDGE_LITERALS if edge else ORDINARY)[kind])!a})"

    def _construct(self, type_, make):
        kind, *parts = type_
        if kind in _CONSTRUCTORS:
            fields = {name: make((name,)) for name in ("int", "float", "str")}
            return _CONSTRUCTORS[kind].format(**fields)
        if kind == "optional":
            return f"({make(parts[0])} if {make(('bool',))} else None)"
        if kind == "tuple":
            return f"({', '.join(map(make, parts))},)"
        items = ", ".join(": ".join(map(make, parts)) for _ in range(self.rng.randint(1, 3)))
        forms = {"seq": "tuple([{}])", "set": "{{{}}}", "dict": "{{{}}}"}
        return forms.get(kind, "[{}]").format(items)

    def _variable(self, type_, scope):
        names = [name for name, other, _ in scope.variables if other == type_]
        # Later variables are likelier, so that loops and functions use their own.
        return self.rng.choices(names, range(1, len(names) + 1))[0] if names else None

    def _leaf(self, type_, scope):
        if type_[0] == "iter":
            kinds = [("list", type_[1]), ("seq", type_[1]), ("set", type_[1])]
            present = [other for _, other, _ in scope.variables if other in kinds]
            return self._leaf(self.rng.choice(present or kinds[:1]), scope)
        if (name := self._variable(type_, scope)) and self.rng.random() < 0.85:
            return name
        forms = _DERIVED.get(type_[0], {})
        derived = [forms[t[0]].format(other) for other, t, _ in scope.variables if t[0] in forms]
        if derived and not name and self.rng.random() < 0.75:
            return self.rng.choice(derived)
        if type_ in _GLOBALS and self.rng.random() < 0.3:
            return _GLOBALS[type_]
        if type_[0] in ORDINARY:
            return self.literal(type_)
        return self._construct(type_, lambda part: self._leaf(part, scope))

    def block(self, scope, count):
        """Returns `count` statements, and the scope after them."""
        lines = []
        while len(lines) < count:
            rule = self.rng.choices(_STATEMENT_RULES, [rule.weight for rule in _STATEMENT_RULES])[0]
            too_deep = scope.blocks >= 2 and re.search("`(block|loop)`", rule.templates[0])
            if too_deep or not scope.allows(rule.place):
                continue
            if filled := self._fill(rule, {}, scope, self.rng.choice([1, 1, 2, 2, 3])):
                lines.append(filled[0])
                scope = filled[1]
        return lines, scope

    def body(self, scope, count):
        """Returns a function's body, which ends by returning or yielding `scope.result`."""
        lines, scope = self.block(scope, count)
        keyword = "yield" if scope.generator else "return"
        return "\n".join([*lines, f"{keyword} {self.expression(scope.result, scope)}"])

    def _fill(self, rule, bound, scope, depth):
        """Returns a filled template and the scope after it, or None if a variable is lacking."""
        bound, names, temporary, lasting = dict(bound), {}, [], []

        def resolve(pattern):
            name = pattern[0]
            if name not in TYPE_VARIABLES:
                return (name, *map(resolve, pattern[1:]))
            if name not in bound:
                bound[name] = self.choose_type(name, scope)
            return bound[name]

        for role, name, pattern in rule.variables:
            if role in _ROLES:
                found = [
                    (other, extended)
                    for other, type_, its_role in scope.variables
                    if its_role in _ROLES[role]
                    and (extended := _unify(pattern, type_, bound)) is not None
                ]
                if not found:
                    return None
                names[name], bound = self.rng.choice(found)
                continue
            names[name] = self.name(name)
            if role != "local":
                variable = names[name], resolve(pattern), role
                (temporary if role == "temp" else lasting).append(variable)

        def fill_hole(match):
            indent, (*words, last) = match[1], match[2].split()
            inner = scope.plus(temporary)
            if last in ("block", "loop"):
                in_loop = scope.in_loop or last == "loop"
                inner = dataclasses.replace(inner, in_loop=in_loop, blocks=scope.blocks + 1)
                lines, _ = self.block(inner, self.rng.choice([1, 1, 2, 3]))
                return textwrap.indent("\n".join(lines), indent)
            if last in ("result", "results"):
                type_ = scope.result if last == "result" else ("iter", scope.result)
                return indent + self.expression(type_, scope, depth)
            type_ = resolve(parse_type(last))
            if words in (["function"], ["generator"]):
                # A nested function reads the outer variables, but changes none of them.
                visible = tuple((name, other, "fixed") for name, other, _ in inner.variables)
                inner = Scope(visible, type_, generator=words == ["generator"], blocks=1)
                return textwrap.indent(self.body(inner, self.rng.randint(0, 2)), indent)
            return indent + self._hole(words, type_, inner if "inner" in words else scope, depth)

        template = re.sub(r"@(\w+)", lambda match: names[match[1]], self.rng.choice(rule.templates))
        return _HOLE.sub(fill_hole, template), scope.plus(lasting)

    def _hole(self, words, type_, scope, depth):
        if "name" in words:
            return self._variable(type_, scope) or _GLOBALS[type_]
        if "literal" in words:
            return self.literal(type_)
        if "separator" in words:
            text = self.rng.choice([" ", ",", "a", "ab", "o", ", ", "="])
            return repr(text.encode() if type_ == ("bytes",) else text)
        if "clamped" in words or ("bounded" in words and scope.in_loop):
            return self.clamped(type_, scope, depth)
        return self.expression(type_, scope, depth)
