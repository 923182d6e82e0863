"""Laying a graph out."""

import importlib.util
import shutil

import graphviz

from hloopt.ir import HloError
from hloopt.ir.wording import installing

# Cairo cannot make a bitmap over 32,767 pixels a side.
_LARGEST_BITMAP_INCHES = "160,160"


def render(graph: graphviz.Digraph, format: str) -> bytes:
    """With the system's `dot`, or else with the copy of Graphviz inside pygraphviz."""
    if format == "png":
        graph.attr(size=_LARGEST_BITMAP_INCHES)
    picture: bytes
    if shutil.which("dot"):
        try:
            picture = graph.pipe(format=format, quiet=True)
        except graphviz.CalledProcessError as error:
            raise HloError(f"dot failed: {error.stderr.decode(errors='replace')}") from None
    elif importlib.util.find_spec("pygraphviz"):
        import pygraphviz

        picture = pygraphviz.AGraph(string=graph.source).draw(format=format, prog="dot")
    else:
        raise HloError(
            f"drawing {format} needs Graphviz, though a .dot file does not: put its `dot` on the "
            f"PATH, or {installing('render')}"
        )
    return picture
