"""A released path. These now live in `specs.checkpoint.session.events`."""

from specs.checkpoint.session.events import Invoke, ModelReplied, Run, WakeActivation, WakeRun

__all__ = ["Invoke", "ModelReplied", "Run", "WakeActivation", "WakeRun"]
