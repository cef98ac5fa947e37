"""The checkpoint protocol, running: locks, timers, sockets and files around the checked tables."""
