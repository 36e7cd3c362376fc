# The Jordan-Hölder multiplicities of a braid on three strands.
model Multiplicities of Braid(3) {
  algebra matrices(dim=6)
  regularize braid with weight=0.1
  # Doubling a braid's matrix doubles its label, and a ReLU network without biases does the same.
  readout mlp(hidden=[128], out=3, bias=false)
  task regression
  train epochs=40, batch=128, rate=0.01
}
