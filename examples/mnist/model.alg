group Plane = <x, y | [x, y]>

model Axes of Plane {
  algebra rotations(dim=32)
}

model Digits of Grid {
  algebra directional(beside=Axes.x, above=Axes.y)
  exact all
  readout mlp(hidden=[128], out=10)
  task classification
  train epochs=12, batch=256, rate=0.03
}
