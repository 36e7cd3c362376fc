# Three tasks on sets. No model sets a size or a rate: all use the default network.

model Charges of O(3) {    # a position, a charge and a velocity, to a displacement
  algebra particles(position=vector, inputs=scalar + vector, outputs=vector)
  task regression
}

model Molecule of O(3) {    # a position in angstroms, and hydrogen, carbon or oxygen
  algebra particles(position=vector, inputs=3*scalar, totals=scalar, cutoff=5)
  task potential
}

model Leptons of Lorentz {    # energies and momenta, to the mass of them all
  algebra particles(inputs=vector, totals=scalar)
  task regression
}
