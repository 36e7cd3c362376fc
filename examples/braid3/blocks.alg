# The four matrix blocks of MatrixNet's table 3, at its sizes.

model Plain of Braid(3) {
  algebra matrices(dim=14)
  regularize braid with weight=0.1
  readout mlp(hidden=[128, 128], out=3)
}

model LinearNetwork of Braid(3) {
  algebra matrices(dim=10, hidden=[128])
  regularize braid with weight=0.1
  readout mlp(hidden=[128, 128], out=3)
}

model Channels of Braid(3) {
  algebra matrices(dim=24, channels=3)
  regularize braid with weight=0.1
  readout mlp(hidden=[128, 128], out=3)
}

model NonLinear of Braid(3) {
  algebra matrices(dim=10, hidden=[128], activation=tanh)
  regularize braid with weight=0.1
  readout mlp(hidden=[128, 128], out=3)
}
