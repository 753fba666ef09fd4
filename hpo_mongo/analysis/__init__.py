"""Experiments seen from outside: status, tables, files and figures. Nothing here unpickles from a database."""
