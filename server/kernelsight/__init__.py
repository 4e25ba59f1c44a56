"""Kernelsight shows what the compiler made of a GPU kernel."""
