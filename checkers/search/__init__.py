from checkers.plain import plain_check as check  # noqa: F401
