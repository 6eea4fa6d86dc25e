"""The engine that decides every verdict."""
