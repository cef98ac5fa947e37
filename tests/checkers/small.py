"""Pieces for specs of a few lines."""

from enum import Enum

from attrs import evolve, frozen

from fsm import ANY, Instance, Table

Phase = Enum("Phase", "A B C")
A, B, C = Phase


@frozen
class Data:
    phase: Phase = A
    n: object = 0


@frozen
class Add:
    n: int = 1


@frozen
class Go: ...


@frozen
class Stop: ...


def add(state, event):
    return evolve(state, n=state.n + getattr(event, "n", 1))


def below(limit):
    return lambda state, event: state.n < limit


def machine(name, *rows, **options):
    return Instance(name, Table(name, Data(), rows, **{"final": ANY, **options}))
