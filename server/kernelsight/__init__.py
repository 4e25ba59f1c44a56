"""Kernelsight shows what the compiler made of a GPU kernel."""

import sys

from kernelsight.moved import Finder

sys.meta_path.insert(0, Finder())
