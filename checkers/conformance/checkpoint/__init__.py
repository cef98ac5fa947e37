"""The checkpoint participant's adapter: the only part of the checkers that knows the protocol."""
