"""Every task shares one connection, so one that waits inside a transaction lets others into it."""

import ast

from tests.support.source import FILES


def waits_in_transactions(source):
    return [
        inner.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.With)
        and any(ast.unparse(item.context_expr).endswith(".transaction()") for item in node.items)
        for inner in ast.walk(node)
        if isinstance(inner, ast.Await | ast.AsyncWith | ast.AsyncFor)
    ]


def test_nothing_waits_inside_a_transaction():
    sources = {path: path.read_text() for path in FILES if path.suffix == ".py"}
    found = {
        path: waits_in_transactions(text) for path, text in sources.items() if "transaction" in text
    }
    assert found and {path: lines for path, lines in found.items() if lines} == {}


def test_a_wait_inside_a_transaction_is_found():
    source = "async def f():\n with a, ctx.db.transaction():\n  x = await g()\n await g()"
    assert waits_in_transactions(source) == [3]
