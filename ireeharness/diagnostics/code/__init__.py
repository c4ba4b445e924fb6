"""Reads machine code: an ELF file's functions, their instructions, names and source lines."""
