"""Lie algebras beyond the prelude's, for the tests of several packages."""

from functools import cache

import algebra_dsl as ad

SOURCE = """
lie Heisenberg { generators X, Y, Z
  law central: [X, Y] = Z }
lie Engel { generators A, B, C, D
  law steps: [A, B] = C, [A, C] = D }
lie SL2 { generators H, E, F
  law weights: [H, E] = 2 E, [H, F] = -2 F, [E, F] = H }
lie GL2 extends SL2 { generators Trace }
lie Line { generators Scale, Shift
  law stretch: [Scale, Shift] = Shift }
lie Oscillator { generators N, X, Y, Z
  law turn: [N, X] = Y, [N, Y] = -X, [X, Y] = Z }
lie SkewMotions { generators A, B, C
  law turn: [B, A] = 1/2 C, [B, C] = -8 A }
lie SkewTurns { generators A, B, C
  law turn: [A, B] = 3 C, [B, C] = 1/2 A, [C, A] = 2 B }
"""


@cache
def lie(name):
    return ad.parse(SOURCE).theory(name)


def compiled(name, algebra, clauses=""):
    return ad.parse(f"{SOURCE}\nmodel M of {name} {{\n algebra {algebra}\n {clauses}\n}}").compile()
