"""Dump folders, written and read."""

from hloopt.dumping.folder import list_modules
from hloopt.dumping.reader import open_dump
from hloopt.dumping.writer import DumpOptions, print_dump, write_dump

__all__ = [
    "DumpOptions",
    "list_modules",
    "open_dump",
    "print_dump",
    "write_dump",
]
