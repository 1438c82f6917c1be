"""How results are written: tables, wording, the terminal and files."""
