# Five tasks with a symmetry. No model sets a size or a rate: all use the default network.

model Invariant of O(5) {
  algebra equivariant(inputs=2*vector, outputs=scalar)
  task regression
}

model Inertia of O(3) {    # five masses, then their five positions
  algebra equivariant(inputs=5*scalar + 5*vector, outputs=vector*vector)
  task regression
}

model Scattering of Lorentz {
  algebra equivariant(inputs=4*vector, outputs=scalar)
  task regression
}

model Hands of product(Sym(5), Sym(4)) {    # five cards, each a one-hot suit and a one-hot rank
  algebra equivariant(inputs=vector[1] * (vector[2] + 13*scalar), outputs=10*scalar)
  task classification
}

model Dimuons of Lorentz {    # the energy and momentum of two muons
  algebra equivariant(inputs=2*vector, outputs=scalar)
  task regression
}
