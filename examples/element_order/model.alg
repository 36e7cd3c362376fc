# An element's order does not change under conjugation, so the readout needs only traces.
# `out` is the number of orders that occur in the group.

group Clocks = product(Cyclic(11), Cyclic(12), Cyclic(13), Cyclic(14), Cyclic(15))
group Shuffles = product(Sym(5), Sym(5), Sym(5), Sym(5))

model S10 of Sym(10) {
  algebra representation(dim=10)
  exact all
  invariant conjugation
  readout mlp(hidden=[128], out=16)
  task classification
  train epochs=30
}

model S12 of Sym(12) {
  algebra representation(dim=12)
  exact all
  invariant conjugation
  readout mlp(hidden=[128], out=23)
  task classification
  train epochs=10, batch=256
}

model FiveClocks of Clocks {
  algebra representation(dim=10)
  exact all
  invariant conjugation
  readout mlp(hidden=[128], out=96)
  task classification
  train epochs=10, batch=256
}

model FourShuffles of Shuffles {
  algebra representation(dim=20)
  exact all
  invariant conjugation
  readout mlp(hidden=[128], out=12)
  task classification
  train epochs=10, batch=256
}

# S10 again, with a readout that sees the matrix's entries.
model Entries of Sym(10) {
  algebra representation(dim=10)
  exact all
  readout mlp(hidden=[128], out=16)
  task classification
  train epochs=30
}
