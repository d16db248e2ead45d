"""Compiling, threads and checks of arguments. Nothing here knows of ranking."""
