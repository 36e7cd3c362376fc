# The same network over two groups. A row of the input is a point's x and y, then its ink.

model Motions of SE2 {
  algebra convolution(representation(dim=3), features=1, channels=[32, 32, 32],
                      neighbours=12, basis=8, hidden=16)
  exact all
  readout mlp(hidden=[128], out=10)
  task classification
  train epochs=2, batch=32, rate=0.01, validation=0.05
}

model Shifts of T(2) {
  algebra convolution(representation(dim=3), features=1, channels=[32, 32, 32],
                      neighbours=12, basis=8, hidden=16)
  exact all
  readout mlp(hidden=[128], out=10)
  task classification
  train epochs=2, batch=32, rate=0.01, validation=0.05
}
