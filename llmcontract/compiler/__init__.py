"""Syntax tree to program: names resolved, templates expanded, one minimal automaton per rule."""
