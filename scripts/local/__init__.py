"""`make demo` and `make run`: the whole system on this machine."""
