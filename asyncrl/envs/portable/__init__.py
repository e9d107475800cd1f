"""Building and stepping one copy of an environment, here or under another interpreter.

The other interpreter may be Python 3.7, and is only known to have NumPy. So these modules import
nothing else at their top, and of asyncrl only `encoding`, `errors` and `imports`.
"""
