# Two unit masses are joined by a spring of length 1. A row holds their positions,
# and the target is the force on the first. If both positions turn, the force turns with them.
model Spring of O(3) {
  algebra equivariant(inputs=2*vector, outputs=vector)
  task regression
  train steps=500
}
