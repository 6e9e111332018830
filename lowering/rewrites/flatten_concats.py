"""A rewrite that makes one concatenation of nested ones, so that each row moves only once."""

from collections.abc import Sequence

from mrgraph.ir.arrange import Concat, Unify
from mrgraph.ir.node import Node, count_uses, post_order


def flatten_concats(sinks: Sequence[Node]) -> Sequence[Node]:
    uses = count_uses(sinks)
    if sum(isinstance(node, Concat) for node in uses) < 2:
        return sinks

    def is_absorbed(node: Node) -> bool:
        """Returns whether an input of a concatenation can be replaced by its own inputs.

        If an inner concatenation unifies its types at run time, so does the outer one.
        """
        inner = node.inputs[0] if isinstance(node, Unify) else node
        return isinstance(inner, Concat) and uses[node] == uses[inner] == 1

    def flat_inputs(node: Node) -> Sequence[Node]:
        if not isinstance(node, Concat):
            return node.inputs
        inputs, stack = [], list(reversed(node.inputs))
        while stack:
            if is_absorbed(source := stack.pop()):
                stack += reversed(source.inputs)
            else:
                inputs.append(source)
        return inputs

    # Absorbed nodes are never rebuilt, which would take quadratic time for a long chain of them.
    rebuilt: dict[Node, Node] = {}
    for node in post_order(sinks, flat_inputs):
        inputs = tuple(rebuilt[source] for source in flat_inputs(node))
        rebuilt[node] = node if inputs == node.inputs else node.replace(inputs=inputs)
    return tuple(rebuilt[sink] for sink in sinks)
