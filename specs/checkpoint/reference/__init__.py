"""The checkpoint protocol, running: a thin shell of locks, timers, sockets and files over the checked tables."""
