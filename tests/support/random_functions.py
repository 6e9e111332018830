"""Makes seeded random jobs, whose functions cover the subset of Python that mrgraph compiles."""

import ast
import collections
import dataclasses
import random
import textwrap
import warnings

from differential import compare, describe, loaded, run_plainly, split_records
from edge_values import random_value
from random_code import Scope, Writer, parse_type, parse_types

_ORDINARY_RECORDS = 48
_INT = parse_type("int")
_MUTABLE = ("list", "dict", "set", "Box", "Record")
_STATES = parse_types("int int float float tuple[int,float] tuple[float,float,int]")
_UPDATES = [
    *("{a} + {b}", "{a} + {b}", "{a} - {b}", "max({a}, {b})", "min({b}, {a})", "{a} + 1"),
    *("{a} if {a} > {b} else {b}", "({a} * 31 + {b}) % 1000003", "{a} / 2 + {b}", "{a} or {b}"),
]


@dataclasses.dataclass
class Case:
    """A module's source, which defines the job `STEPS`, and the job's input."""

    source: str
    records: list

    def run(self):
        """Compares the job with plain Python, and returns the Outcome or raises Mismatch."""
        with loaded(self.source) as module:
            return compare(module.STEPS, self.records)[0]


def random_case(seed):
    """Returns a job that plain Python finishes for most records, with results that vary."""
    rng = random.Random(seed)
    while True:
        case = _JobWriter(rng).case()
        with loaded(case.source) as module, warnings.catch_warnings(action="ignore"):
            good, _ = split_records(module.STEPS, case.records)
            if len(good) >= 0.6 * len(case.records):
                results = run_plainly(module.STEPS, good)
                if module.STEPS[-1][0] == "fold" or len(set(map(describe, results))) > 1:
                    return case


def _is_mutable(type_):
    return type_[0] in _MUTABLE or any(map(_is_mutable, type_[1:]))


class _JobWriter(Writer):
    def __init__(self, rng):
        super().__init__(rng)
        self.definitions, self.steps, self.globals = [], [], Scope()

    def case(self):
        rng = self.rng
        if rng.random() < 0.3:
            self._helper()
        ending = rng.choice([None] * 18 + ["combine", "foldby", "fold", "groupby", "sort", "topk"])
        first = type_ = self._record_type()
        count = rng.choice([0, 0, 1] if ending else [1, 1, 1, 2, 2, 3])
        for number in range(count):
            type_ = self._step(type_, is_last=not ending and number == count - 1)
        if ending:
            self._ending(ending, type_)
        source = "\n".join([*self.definitions, f"STEPS = [{', '.join(self.steps)}]"])
        # Keys of mixed types have no order, so jobs that use keys mix only numbers.
        flavours = ["ordinary"] * _ORDINARY_RECORDS + ["edge"] * 10
        flavours += rng.choice([[], [], ["numbers"] * 4, ["numbers" if ending else "mixed"] * 4])
        if rng.random() < 0.3:
            rng.shuffle(flavours)
        records = [random_value(rng, first, flavour) for flavour in flavours]
        return Case(ast.unparse(ast.parse(source)), records)

    def _any(self, variable="T"):
        return self.choose_type(variable, Scope())

    def _record_type(self):
        size = self.rng.choice([1, 2, 2, 3, 3, 4])
        return self._any() if size == 1 else ("tuple", *(self._any() for _ in range(size)))

    def _helper(self):
        """Defines a global function that later functions may call."""
        name, value, option, result = (
            self.name("helper"),
            self._any(),
            self._any("S"),
            self._any("S"),
        )
        scope = Scope((("value", value, "new"), ("option", option, "new")), result, blocks=1)
        body = textwrap.indent(self.body(scope, self.rng.randint(0, 2)), "    ")
        self.definitions.append(f"def {name}(value, option={self.literal(option)}):\n{body}")
        self.globals = self.globals.plus([(name, ("options", value, option, result), "fixed")])

    def _function(self, types, result, generator=False, show_variables=False):
        """Defines a function, and returns the expression that names it and its result's type.

        With `show_variables`, the function returns its last variables too, so that none of its
        statements is without effect.
        """
        rng, name = self.rng, self.name("step")
        parameters = [(self.name("x"), type_, "new") for type_ in types]
        signature = ", ".join(parameter for parameter, _, _ in parameters)
        scope = dataclasses.replace(self.globals, result=result, generator=generator)
        scope = scope.plus(parameters)
        capture = rng.choice([None] * 5 + ["closure", "default", "partial", "global"])
        if capture:
            extra, extra_type = self.name("captured"), self._any()
            value = self.literal(extra_type)
            scope = scope.plus([(extra, extra_type, "fixed")])
            signature += {"default": f", {extra}={value}", "partial": f", {extra}"}.get(capture, "")
        lines = []
        for parameter, type_, _ in parameters:
            if type_[0] == "tuple":
                fields = [(self.name("field"), part, "new") for part in type_[1:]]
                lines.append(f"{', '.join(field for field, _, _ in fields)}, = {parameter}")
                scope = scope.plus(fields)
        if not lines and not generator and rng.random() < 0.2:
            text = f"{name} = lambda {signature}: {self.expression(result, scope, 3)}"
        else:
            if show_variables:
                body, result = self._revealing_body(scope)
            else:
                body = self.body(scope, rng.randint(0, 4))
            text = f"def {name}({signature}):\n" + textwrap.indent(
                "\n".join([*lines, body]), "    "
            )
        if capture == "closure":
            inner = textwrap.indent(f"{text}\nreturn {name}", "    ")
            text, name = f"def make_{name}({extra}):\n{inner}", f"make_{name}({value})"
        elif capture == "partial":
            name = f"functools.partial({name}, {extra}={value})"
        elif capture == "global":
            text = f"{extra} = {value}\n{text}"
        self.definitions.append(text)
        return name, result

    def _revealing_body(self, scope):
        # The result has the same type at every `return`, so the variables are chosen first.
        first_types = [self.choose_type("T", scope) for _ in range(self.rng.randint(1, 2))]
        shown = [(self.name("out"), type_, "new") for type_ in first_types]
        lines = [f"{name} = {self.expression(type_, scope)}" for name, type_, _ in shown]
        scope = dataclasses.replace(scope.plus(shown), may_return=False)
        statements, scope = self.block(scope, self.rng.randint(2, 7))
        values = [entry for entry in scope.variables if entry[1][0] not in ("function", "options")]
        shown += [entry for entry in values[-4:] if entry not in shown]
        items = [self.expression(scope.result, scope, 3), *(name for name, _, _ in shown)]
        result = ("tuple", scope.result, *(type_ for _, type_, _ in shown))
        return "\n".join([*lines, *statements, f"return {', '.join(items)}"]), result

    def _add(self, verb, *arguments):
        self.steps.append(f"({verb!r}, {', '.join(map(str, arguments))})")

    def _step(self, type_, is_last):
        """Adds a step that takes records of `type_`, and returns the type of its results."""
        rng = self.rng
        verbs = ["map"] * 3 + ["flat_map", "filter"]
        if type_[0] == "tuple":
            verbs += ["starmap"] * 2 + ["map_values"] * 2 * (len(type_) == 3)
        verb = rng.choice(verbs)
        result = self._any() if rng.random() < 0.7 else ("tuple", self._any("K"), self._any())
        if verb == "filter":
            name, _ = self._function([type_], self._any("S") if rng.random() < 0.3 else ("bool",))
            result = type_
        elif verb == "flat_map":
            # If a generator changed what it had yielded, the next step's timing would show.
            generator = rng.random() < 0.6 and (is_last or not _is_mutable(result))
            name, _ = self._function([type_], result if generator else ("iter", result), generator)
        else:
            types = {"map": [type_], "starmap": type_[1:], "map_values": type_[2:]}[verb]
            show = rng.random() < (0.85 if is_last else 0.3)
            name, result = self._function(types, result, show_variables=show)
            result = ("tuple", type_[1], result) if verb == "map_values" else result
        self._add(verb, name)
        return result

    def _ending(self, verb, type_):
        rng = self.rng
        if verb in ("groupby", "sort", "topk"):
            key, _ = self._function([type_], self._any("K" if verb == "groupby" else "O"))
            arguments = {"sort": (key, rng.random() < 0.5), "topk": (rng.randint(1, 20), key)}
            self._add(verb, *arguments.get(verb, [key]))
            return
        state = rng.choice(_STATES)
        item = ("tuple", self._any("K"), state) if verb == "combine" else state
        self._add("map", self._function([type_], item)[0])
        fn, initial = self._folding_function(state), self.literal(state)
        if verb == "combine" or (verb == "fold" and rng.random() < 0.5):
            self._add(verb, fn)
        elif verb == "fold":
            self._add(verb, fn, fn, initial)
        else:
            key = self.expression(_INT, Scope((("item", state, "fixed"),)))
            self._add(verb, f"lambda item: {key} % 5", fn, initial, fn)

    def _folding_function(self, state):
        rng = self.rng
        if rng.random() < 0.2:
            return rng.choice(["max", "min"] + ["operator.add"] * 2 * (state[0] != "tuple"))
        fields = [(f"[{index}]", part) for index, part in enumerate(state[1:])] or [("", state)]
        scope = Scope(tuple((name + at, part, "fixed") for name in "ab" for at, part in fields))
        updates = [
            self.clamped(part, scope)
            if rng.random() < 0.3
            else rng.choice(_UPDATES).format(a=f"a{at}", b=f"b{at}")
            for at, part in fields
        ]
        name = self.name("fold")
        self.definitions.append(f"def {name}(a, b):\n    return {', '.join(updates)}")
        return name


@dataclasses.dataclass
class Tally:
    """Counts how much of the jobs ran as compiled code. Only compiled jobs add records."""

    functions: int = 0
    compiled: int = 0
    records: int = 0
    fallbacks: int = 0
    reasons: collections.Counter = dataclasses.field(default_factory=collections.Counter)

    def add(self, outcome):
        compiled = sum(function.compiled for function in outcome.functions)
        self.functions += len(outcome.functions)
        self.compiled += compiled
        if compiled:
            self.records += outcome.records
            self.fallbacks += min(outcome.fallbacks, outcome.records)
        for function in outcome.functions:
            if not function.compiled:
                self.reasons[str(function.reason).split(", line ")[0]] += 1

    @property
    def compiled_share(self):
        return self.compiled / max(self.functions, 1)

    @property
    def fallback_share(self):
        return self.fallbacks / max(self.records, 1)

    def __str__(self):
        return "\n".join(
            [
                f"{self.compiled_share:.1%} of {self.functions} functions were compiled",
                f"{self.fallback_share:.1%} of {self.records} records fell back",
                *(f"{count:6}  {reason}" for reason, count in self.reasons.most_common(20)),
            ]
        )
