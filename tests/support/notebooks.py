"""Notebooks for tests, written as Jupyter writes them."""

import json

from support.checking import clean

IMPORTS = "import numpy as np\nfrom numba import cuda"
METADATA = {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}}


class Markdown(str):
    pass


def notebook(*cells):
    def cell(at, text):
        common = {"id": f"c{at}", "metadata": {}, "source": clean(text).rstrip().splitlines(keepends=True)}
        if isinstance(text, Markdown):
            return {"cell_type": "markdown", **common}
        output = {"name": "stdout", "output_type": "stream", "text": ["caf\u00e9\n"]}
        return {"cell_type": "code", "execution_count": at + 1, "outputs": [output], **common}

    content = {"cells": [cell(*each) for each in enumerate(cells)], "metadata": METADATA}
    text = json.dumps(content | {"nbformat": 4, "nbformat_minor": 5}, indent=1, sort_keys=True, ensure_ascii=False)
    return f"{text}\n".encode()


def sources(content):
    return ["".join(each["source"]) for each in json.loads(content)["cells"]]


def place(span):
    """Its cell and its line in that."""
    return span.shown_line.cell, span.shown_line.number
