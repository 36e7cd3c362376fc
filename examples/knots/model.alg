# The R-matrices of the Jones and Alexander polynomials, each at 8 learned points t = q^2.
# The four models differ only in what they predict.

model Arf of Braid(7) {
  algebra blocks(
    local(R=[[q, 0, 0, 0], [0, 0, q^2, 0], [0, q^2, q - q^3, 0], [0, 0, 0, q]], q=learned(complex, channels=8)),
    local(R=[[q, 0, 0, 0], [0, 0, 1, 0], [0, 1, q - 1/q, 0], [0, 0, 0, -1/q]], q=learned(complex, channels=8)))
  exact all
  invariant markov
  readout mlp(hidden=[128, 128], out=2)
  task classification
  train epochs=30
}

model Signature of Braid(7) {
  algebra blocks(
    local(R=[[q, 0, 0, 0], [0, 0, q^2, 0], [0, q^2, q - q^3, 0], [0, 0, 0, q]], q=learned(complex, channels=8)),
    local(R=[[q, 0, 0, 0], [0, 0, 1, 0], [0, 1, q - 1/q, 0], [0, 0, 0, -1/q]], q=learned(complex, channels=8)))
  exact all
  invariant markov
  readout mlp(hidden=[128, 128], out=11)
  task classification
  train epochs=30
}

model Genus of Braid(7) {
  algebra blocks(
    local(R=[[q, 0, 0, 0], [0, 0, q^2, 0], [0, q^2, q - q^3, 0], [0, 0, 0, q]], q=learned(complex, channels=8)),
    local(R=[[q, 0, 0, 0], [0, 0, 1, 0], [0, 1, q - 1/q, 0], [0, 0, 0, -1/q]], q=learned(complex, channels=8)))
  exact all
  invariant markov
  readout mlp(hidden=[128, 128], out=6)
  task classification
  train epochs=30
}

model Volume of Braid(7) {
  algebra blocks(
    local(R=[[q, 0, 0, 0], [0, 0, q^2, 0], [0, q^2, q - q^3, 0], [0, 0, 0, q]], q=learned(complex, channels=8)),
    local(R=[[q, 0, 0, 0], [0, 0, 1, 0], [0, 1, q - 1/q, 0], [0, 0, 0, -1/q]], q=learned(complex, channels=8)))
  exact all
  invariant markov
  readout mlp(hidden=[128, 128], out=1)
  task regression
  train epochs=30
}
