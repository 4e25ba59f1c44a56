"""`python parse_python.py FILE` prints the file's syntax tree as JSON, or the error that this Python finds in it."""

import ast
import json
import sys
import warnings
from pathlib import Path


def plain(value: object) -> object:
    if isinstance(value, ast.AST):
        fields = {name: plain(getattr(value, name, None)) for name in (*value._fields, *value._attributes)}
        return {"node": type(value).__name__, "fields": fields}
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, bytes | complex) or value is ...:
        return {"literal": ast.unparse(ast.Constant(value))}
    return value


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    try:
        print(json.dumps({"tree": plain(ast.parse(json.loads(Path(sys.argv[1]).read_bytes())))}))
    except SyntaxError as error:
        place = [None, error.lineno, error.offset, None, error.end_lineno, error.end_offset]
        print(json.dumps({"error": [error.msg, place]}))
