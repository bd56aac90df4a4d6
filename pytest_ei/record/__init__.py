"""The record of a run: its types, and how it is gathered, merged, written and read.

A record is plain JSON data, because users index it as such. Its types are `TypedDict`s, so mypy
knows every key, and pydantic checks a file against them as it is read.
"""
