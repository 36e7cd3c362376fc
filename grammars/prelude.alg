# The theories that every file and expression can name. A user's definition shadows these.

# ---- One associative operation. `semigroup`, `monoid` and `group` blocks extend these three.

theory Semigroup {
  op product(x, y) as *
  law associativity(a, b, c): (a * b) * c = a * (b * c)
}

theory Monoid extends Semigroup {
  op identity() as 1
  law identity(a): 1 * a = a, a * 1 = a
}

theory Group extends Monoid {
  op inverse(x)
  law inverse(a): inverse(a) * a = 1, a * inverse(a) = 1
}

theory CommutativeMonoid extends Monoid {
  law commutativity(a, b): a * b = b * a
}

theory AbelianGroup extends Group, CommutativeMonoid {}

# ---- Two operations.

theory Lattice {
  op meet(x, y) as &
  op join(x, y) as |
  law meet_commutes(a, b):      a & b = b & a
  law join_commutes(a, b):      a | b = b | a
  law meet_associates(a, b, c): (a & b) & c = a & (b & c)
  law join_associates(a, b, c): (a | b) | c = a | (b | c)
  law meet_absorbs(a, b):       a & (a | b) = a
  law join_absorbs(a, b):       a | (a & b) = a
}

theory DistributiveLattice extends Lattice {
  law meet_distributes(a, b, c): a & (b | c) = (a & b) | (a & c)
  law join_distributes(a, b, c): a | (b & c) = (a | b) & (a | c)
}

theory Semiring {
  op plus(x, y) as +
  op times(x, y) as *
  op zero() as 0
  op one() as 1
  law plus_commutes(a, b):         a + b = b + a
  law plus_associates(a, b, c):    (a + b) + c = a + (b + c)
  law plus_identity(a):            a + 0 = a
  law times_associates(a, b, c):   (a * b) * c = a * (b * c)
  law times_identity(a):           1 * a = a, a * 1 = a
  law left_distributes(a, b, c):   a * (b + c) = a * b + a * c
  law right_distributes(a, b, c):  (a + b) * c = a * c + b * c
  law zero_annihilates(a):         0 * a = 0, a * 0 = 0
}

# ---- Composition along one, two and three axes.

theory Sequence {
  sort Run[n]
  op then(p: Run[a], q: Run[b]) -> Run[a+b] as |
  law associativity(p, q, r): (p | q) | r = p | (q | r)
}

theory Grid {
  sort Tile[w, h]
  op beside(p: Tile[a, h], q: Tile[b, h]) -> Tile[a+b, h] as |
  op above(p: Tile[w, c], q: Tile[w, d]) -> Tile[w, c+d] as /
  law rows(p, q, r):           (p | q) | r = p | (q | r)
  law columns(p, q, r):        (p / q) / r = p / (q / r)
  law interchange(p, q, r, s): (p | q) / (r | s) = (p / r) | (q / s)
}

theory Volume {
  sort Block[w, h, d]
  op beside(p: Block[a, h, d], q: Block[b, h, d]) -> Block[a+b, h, d] as |
  op above(p: Block[w, a, d], q: Block[w, b, d]) -> Block[w, a+b, d] as /
  op before(p: Block[w, h, a], q: Block[w, h, b]) -> Block[w, h, a+b] as &
  law rows(p, q, r):                     (p | q) | r = p | (q | r)
  law columns(p, q, r):                  (p / q) / r = p / (q / r)
  law layers(p, q, r):                   (p & q) & r = p & (q & r)
  law interchange(p, q, r, s):           (p | q) / (r | s) = (p / r) | (q / s)
  law row_interchange(p, q, r, s):       (p | q) & (r | s) = (p & r) | (q & s)
  law column_interchange(p, q, r, s):    (p / q) & (r / s) = (p & r) / (q & s)
}

# ---- String diagrams. A `Hom[m, n]` has m wires going in and n coming out.

theory Monoidal {
  sort Hom[m, n]
  op then(f: Hom[a, b], g: Hom[b, c]) -> Hom[a, c] as >>
  op beside(f: Hom[a, b], g: Hom[c, d]) -> Hom[a+c, b+d] as ⊗
  op wire() -> Hom[1, 1]
  law then_associates(f, g, h):   (f >> g) >> h = f >> (g >> h)
  law beside_associates(f, g, h): (f ⊗ g) ⊗ h = f ⊗ (g ⊗ h)
  law interchange(f, g, h, k):    (f ⊗ g) >> (h ⊗ k) = (f >> h) ⊗ (g >> k)
  law wire_identity(f, g):        wire >> f = f, g >> wire = g
}

# ---- Groups.

group Free(n) {
  require n >= 0 else "the number of generators is 0 or more"
  generators x[1..n]
}

group FreeAbelian(n) extends Free(n) {
  law commute: x[i] x[j] = x[j] x[i] for i in 1..n, j in i+1..n
}

group Cyclic(n) {
  require n >= 1 else "the order is 1 or more; the infinite cyclic group is Free(1)"
  generators a
  law order: a^n = 1
  action a = [[cos(2*pi/n), -sin(2*pi/n)], [sin(2*pi/n), cos(2*pi/n)]]
}

# The symmetries of a regular n-gon: the order is 2n.
group Dihedral(n) {
  require n >= 1 else "the polygon has 1 corner or more"
  generators r, f
  law rotation:   r^n = 1
  law reflection: f^2 = 1
  law reversal:   (r f)^2 = 1
  action r = [[cos(2*pi/n), -sin(2*pi/n)], [sin(2*pi/n), cos(2*pi/n)]], f = [[1, 0], [0, -1]]
}

group Braid(n) {
  require n >= 1 else "there is 1 strand or more"
  generators s[1..n-1]
  law far:   s[i] s[j] = s[j] s[i]                  for i in 1..n-1, j in i+2..n-1
  law braid: s[i] s[i+1] s[i] = s[i+1] s[i] s[i+1]  for i in 1..n-2
}

group Sym(n) extends Braid(n) {
  law square: s[i]^2 = 1 for i in 1..n-1
  action s[i] = (i, i+1) for i in 1..n-1
}

# The even permutations of n points, with Carmichael's relations.
group Alt(n) {
  require n >= 1 else "there is 1 point or more"
  generators degree = n
  generators a[i] = (1, 2, i+2) for i in 1..n-2
  law cube: a[i]^3 = 1        for i in 1..n-2
  law pair: (a[i] a[j])^2 = 1 for i in 1..n-2, j in i+1..n-2
}

# One generator per row of a Coxeter matrix. An entry of 0 or `inf` stands for no relation.
group CoxeterGenerators(m) {
  require len(m[i]) == len(m) else "a Coxeter matrix is square" for i in 1..len(m)
  require m[i, i] == 1 else "a Coxeter matrix has 1 on its diagonal" for i in 1..len(m)
  require m[i, j] == m[j, i] else "a Coxeter matrix is symmetric"
    for i in 1..len(m), j in i+1..len(m)
  require m[i, j] >= 2 else "off the diagonal, a Coxeter matrix has 2 or more, or 0 for infinity"
    for i in 1..len(m), j in i+1..len(m) if m[i, j] != 0
  generators s[1..len(m)]
}

group Coxeter(m) extends CoxeterGenerators(m) {
  law square: s[i]^2 = 1 for i in 1..len(m)
  law braid: (s[i] s[j])^m[i, j] = 1
    for i in 1..len(m), j in i+1..len(m) if m[i, j] != 0 and m[i, j] != inf
}

group Artin(m) extends CoxeterGenerators(m) {
  law braid: (s[i] s[j])^(m[i, j] // 2) s[i]^(m[i, j] % 2)
           = (s[j] s[i])^(m[i, j] // 2) s[j]^(m[i, j] % 2)
    for i in 1..len(m), j in i+1..len(m) if m[i, j] != 0 and m[i, j] != inf
}

# ---- Rings: associative algebras with 1, over the reals.

# On n strands. A closed loop is worth d.
ring TemperleyLieb(n, d) {
  require n >= 1 else "there is 1 strand or more"
  generators e[1..n-1]
  law loop:   e[i]^2 = d * e[i]                                  for i in 1..n-1
  law zigzag: e[i] e[i+1] e[i] = e[i], e[i+1] e[i] e[i+1] = e[i+1]  for i in 1..n-2
  law far:    e[i] e[j] = e[j] e[i]                              for i in 1..n-1, j in i+2..n-1
}

ring Hecke(n, q) {
  require n >= 1 else "there is 1 strand or more"
  generators T[1..n-1]
  law quadratic: (T[i] - q) (T[i] + 1) = 0              for i in 1..n-1
  law braid:     T[i] T[i+1] T[i] = T[i+1] T[i] T[i+1]  for i in 1..n-2
  law far:       T[i] T[j] = T[j] T[i]                  for i in 1..n-1, j in i+2..n-1
}

ring Clifford(p, q) {
  require p >= 0 and q >= 0 else "the numbers of generators are 0 or more"
  generators e[1..p+q]
  law positive:    e[i]^2 = 1              for i in 1..p
  law negative:    e[i]^2 = -1             for i in p+1..p+q
  law anticommute: e[i] e[j] = -e[j] e[i]  for i in 1..p+q, j in i+1..p+q
}

# ---- Lie algebras. J turns and P, Q translate. Brackets left out are zero.

lie T(n) {
  require n >= 1 else "there is 1 dimension or more"
  generators P[1..n]
}

lie SO2 {
  generators J
}

lie SE2 {
  generators J, P, Q
  law turn_p: [J, P] = Q
  law turn_q: [J, Q] = -P
}

lie SO3 {
  generators J[1..3]
  law turn: [J1, J2] = J3, [J2, J3] = J1, [J3, J1] = J2
}

lie SE3 extends SO3 {
  generators P[1..3]
  law turn_forward: [J1, P2] = P3,  [J2, P3] = P1,  [J3, P1] = P2
  law turn_back:    [J1, P3] = -P2, [J2, P1] = -P3, [J3, P2] = -P1
}

# ---- Lie groups, given by their matrices on ordinary coordinates.

# J[i, j] turns axis i towards axis j.
lie SO(n) {
  require n >= 2 else "there are 2 dimensions or more"
  generators J[i, j] = unit(n, j, i) - unit(n, i, j) for i in 1..n, j in i+1..n
}

lie O(n) extends SO(n) {
  generators discrete = [eye(n) - 2*unit(n, 1, 1)]
}

# The connected group, on (t, x, y, z). J[i] turns about the i-th axis of space, K[i] boosts along it.
lie Lorentz {
  generators J[i] = unit(4, (i+1)%3 + 2, i%3 + 2) - unit(4, i%3 + 2, (i+1)%3 + 2) for i in 1..3
  generators K[i] = unit(4, 1, i+1) + unit(4, i+1, 1) for i in 1..3
}
