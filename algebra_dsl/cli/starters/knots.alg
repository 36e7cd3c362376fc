# Close a braid on three strands into a link. Can its arcs be given three colours, so that each
# crossing has one colour or all three, and more than one colour is used?
model Colourable of Braid(3) {
  # The R-matrix of the Jones polynomial, at eight learned values of q.
  algebra local(
    R=[[q, 0, 0, 0], [0, 0, q^2, 0], [0, q^2, q - q^3, 0], [0, 0, 0, q]],
    q=learned(complex, channels=8))
  exact all
  invariant markov  # braids that close to the same link get the same output
  readout mlp(hidden=[64], out=2)
  task classification
  train epochs=30, batch=64
}
