"""Check that a lesson's assertions have messages that state the claim and the actual value."""

import ast
import re

MIN_MESSAGE_WORDS = 3


def find_uninformative_assertions(source: str) -> list[str]:
    """Return each assertion in `source` whose message is not an f-string with words and a value."""
    return [
        f"assert {ast.unparse(node.test)}"
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Assert) and not _has_informative_message(node.msg)
    ]


def _has_informative_message(message: ast.expr | None) -> bool:
    if not isinstance(message, ast.JoinedStr):
        return False
    literals = [
        str(message_part.value)
        for message_part in message.values
        if isinstance(message_part, ast.Constant)
    ]
    word_count = len(re.findall(r"[A-Za-z]{2,}", " ".join(literals)))
    has_value = any(isinstance(message_part, ast.FormattedValue) for message_part in message.values)
    return has_value and word_count >= MIN_MESSAGE_WORDS


class EagerMessageTransformer(ast.NodeTransformer):
    """Evaluate the message of every assertion, to detect errors in the message expression."""

    def visit_Assert(self, node: ast.Assert) -> ast.stmt | list[ast.stmt]:
        if node.msg is None:
            return node
        statements: list[ast.stmt] = [
            ast.Assign([ast.Name("_message", ast.Store())], node.msg),
            ast.Assert(node.test, ast.Name("_message", ast.Load())),
        ]
        return [
            ast.fix_missing_locations(ast.copy_location(statement, node))
            for statement in statements
        ]


#: Source of a cell that applies `EagerMessageTransformer` to all later cells.
EAGER_MESSAGES_SOURCE = (
    f"import {__name__}\n"
    f"get_ipython().ast_transformers.append({__name__}.EagerMessageTransformer())"
)
