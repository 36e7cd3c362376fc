# Name the group element after every letter. The generators are learned from those labels alone.

group A5 = <a, b | a^2, b^3, (a b)^5>

model TrackA5 of A5 {
  algebra matrices(dim=8, orthogonal=true)
  regularize all with weight=0.01
  readout linear(out=60)
  task classification
  train epochs=12, batch=64, rate=0.03, polish=true
}

model TrackS5 of Sym(5) {
  # A transposition is a reflection, and training cannot change the sign of a determinant.
  algebra matrices(dim=16, orthogonal=true, determinant=-1)
  regularize all with weight=0.001
  readout linear(out=120)
  task classification
  train epochs=12, batch=64, rate=0.03, polish=true
}
