# A recurrence that knows nothing of S5: its inputs weigh eight free generators.
model Recurrence of Free(8) {
  algebra matrices(dim=32, channels=4, orthogonal=true)
}

# A node of a binary tree is the word that leads to it from the root.
model Tree of <left, right |> {
  algebra matrices(dim=16, orthogonal=true, scale=1)
  exact relative_position
}

# The usual rotary encoding, of one coordinate and of two.
model Line of <next |> {
  algebra rotations(dim=16, base=100)
}

model Plane of <down, across | [down, across]> {
  algebra rotations(dim=16, base=100)
}
